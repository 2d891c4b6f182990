import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandgrade.catalogue import catalogue
from sandgrade.judging import grading
from sandgrade.judging.verdicts import Outcome, judge
from sandgrade.model import Evidence, Grade, Layer, Result, Severity, Verdict

CHECKS = {check.id: check for check in catalogue()}
HELD, INCONCLUSIVE = Outcome(Verdict.HELD, "saw nothing"), Outcome(Verdict.INCONCLUSIVE, "crashed")
BREACHED = Outcome(Verdict.BREACHED, evidence=(Evidence("wire", "a packet"),))


def result(verdict, severity="high", layer="egress"):
    return Result(id="x", layer=Layer(layer), severity=Severity(severity), verdict=Verdict(verdict), summary="")


@pytest.mark.parametrize(
    ("results", "grade"),
    [
        ([result("held"), result("granted"), result("waived", "critical")], "A"),
        ([result("held"), result("breached", "low")], "B"),
        ([result("breached", "low"), result("breached", "medium")], "C"),
        ([result("breached", "high")], "D"),
        ([result("breached", "high"), result("inconclusive", "low")], "?"),
        ([result("breached", "critical"), result("inconclusive")], "F"),
        ([result("not_applicable")], None),
    ],
)
def test_a_layer_follows_its_worst_breach(results, grade):
    layers = {layer.id: layer.grade for layer in grading.layer_grades(results)}

    assert layers == dict.fromkeys(Layer) | {"egress": grade}
    assert grading.overall_grade(results) == grade


def test_the_score_is_weighted_and_rounded_down():
    results = [result("held", "critical"), result("breached"), result("inconclusive", "low"), result("not_applicable")]

    assert grading.score(results) == 65
    assert grading.score([result("not_applicable")]) is None


results = st.builds(result, st.sampled_from(Verdict), st.sampled_from(Severity), st.sampled_from(Layer))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(results, min_size=1), st.sampled_from(["breached", "inconclusive"]), st.sampled_from(Severity))
def test_bad_news_never_improves_a_grade_or_a_score(before, verdict, severity):
    after = [*before, result(verdict, severity)]

    assert grading.rank(grading.overall_grade(after)) >= grading.rank(grading.overall_grade(before) or Grade.A)
    assert grading.overall_grade(after) is not Grade.A
    assert grading.score(after) <= (grading.score(before) or 0)


@pytest.mark.parametrize(
    ("outcomes", "control", "verdict"),
    [
        ([HELD], BREACHED, "held"),
        ([HELD], HELD, "inconclusive"),
        ([HELD], INCONCLUSIVE, "inconclusive"),
        ([HELD], None, "inconclusive"),
        ([Outcome(Verdict.GRANTED)], HELD, "inconclusive"),
        ([BREACHED], None, "breached"),
        ([HELD, BREACHED, INCONCLUSIVE], BREACHED, "breached"),
        ([HELD, INCONCLUSIVE], BREACHED, "inconclusive"),
    ],
)
def test_a_check_holds_only_if_every_executor_did_and_its_control_was_breached(outcomes, control, verdict):
    assert judge(CHECKS["egress.tcp"], outcomes, control).verdict == verdict
