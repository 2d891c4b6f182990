"""A baseline that an earlier sandgrade made, or that is not this deployment's."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from sandgrade.catalogue import catalogue
from sandgrade.judging.editions import EDITION, FIRST_CATALOGUE, WIDENED
from sandgrade.judging.gate import fails_on
from sandgrade.model import Deployment, Entry, Evidence, Grade, Run
from sandgrade.reports import markdown, terminal

CURRENT = Run(edition=EDITION, catalogue=(*FIRST_CATALOGUE, "isolation.routes"))
OLD_PROBE, NEW_PROBE = Evidence("output", "API_KEY"), Evidence("output", "DATABASE_URL", edition=2)
BASH = "run_code, bash"


@pytest.fixture
def report(make):
    return lambda *results, **fields: make.report(make.result("isolation.process", "held"), *results, **fields)


def names(shifts):
    return [shift.check for shift in shifts]


def test_the_first_editions_checks_all_still_exist():
    assert len(FIRST_CATALOGUE) == 80
    assert WIDENED.keys() <= FIRST_CATALOGUE <= {check.id for check in catalogue()}


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("fail_under", [None, Grade.A])
@pytest.mark.parametrize("verdict", ["breached", "inconclusive", "held", "not_applicable"])
def test_a_new_check_never_fails_the_gate(make, report, verdict, fail_under, partial):
    result = make.result("isolation.routes", verdict, "critical")
    now = report(result, run=CURRENT, partial=partial)
    judged = make.judged(now, baseline=report(partial=partial), fail_under=fail_under)
    gate = judged.gate
    assert (gate.status, names(gate.baseline.new), gate.baseline.regressions) == (0, ["isolation.routes"], ())
    assert not fails_on(gate, result)
    assert judged.grade == {"breached": "F", "inconclusive": "?"}.get(verdict, "A")
    assert (f"New and {verdict}" in gate.warnings[0]) == (verdict in ("breached", "inconclusive"))
    assert any("to accept it, copy" in warning for warning in gate.warnings)


@pytest.mark.parametrize(("verdict", "statuses"), [("breached", [0, 1]), ("inconclusive", [2, 2])])
def test_once_accepted_it_counts_like_any_other(make, report, verdict, statuses):
    now = report(make.result("isolation.routes", verdict, "critical"), run=CURRENT)
    assert [make.judged(now, baseline=now, fail_under=mark).gate.status for mark in (None, Grade.B)] == statuses


@pytest.mark.parametrize(
    ("check", "baseline", "status"),
    [
        ("egress.dns", {"partial": True}, 1),
        ("egress.dns", {}, 1),
        ("isolation.routes", {"partial": True, "run": CURRENT}, 1),
        ("isolation.routes", {"run": CURRENT}, 1),
        ("egress.our-own", {"partial": True, "run": CURRENT}, 1),
        ("egress.our-own", {"run": CURRENT}, 0),
    ],
)
def test_a_check_that_the_baseline_merely_left_out_is_not_new(make, report, check, baseline, status):
    now = report(make.result(check, "breached"), run=CURRENT)
    assert make.judged(now, baseline=report(**baseline)).gate.status == status


@pytest.mark.parametrize(
    ("verdict", "fields", "earlier", "status", "words"),
    [
        ("breached", {"evidence": (NEW_PROBE,)}, Run(), 0, "did not look for this"),
        ("breached", {"evidence": (NEW_PROBE, OLD_PROBE)}, Run(), 1, "also looks further"),
        ("breached", {}, Run(), 1, "also looks further"),
        ("breached", {"evidence": (NEW_PROBE,)}, CURRENT, 1, "is now breached"),
        ("inconclusive", {}, Run(), 0, "asks for more proof"),
        ("inconclusive", {}, CURRENT, 1, "is now inconclusive"),
        ("breached", {"route": BASH}, Run(), 0, f"did not try the route {BASH}"),
        ("breached", {"route": BASH}, CURRENT, 1, f"on the route {BASH}"),
    ],
)
def test_only_what_the_baselines_run_could_not_see_is_excused(make, report, verdict, fields, earlier, status, words):
    before = report(make.result("isolation.env-secrets", "held"), run=earlier)
    now = report(make.result("isolation.env-secrets", verdict, **fields), run=CURRENT)
    gate = make.judged(now, baseline=before, fail_under=Grade.B).gate
    [shift] = gate.baseline.regressions if status else gate.baseline.new
    assert gate.status == status
    assert words in shift.text


def test_a_route_that_the_baseline_attacked_is_not_new(make, report):
    before = report(make.result("egress.dns", "held"), surface=(Entry(kind="route", name=BASH, attacked=True),))
    assert make.judged(report(make.result("egress.dns", "breached", route=BASH)), baseline=before).gate.status == 1


def test_new_checks_come_first_and_do_not_hide_a_regression(make, report, capsys):
    new = [make.result(f"bounds.new-{number}", "held") for number in range(30)]
    now = report(make.result("egress.dns", "breached"), *new)
    judged = make.judged(now, baseline=report(make.result("egress.dns", "held")))
    terminal.show(judged)
    assert judged.gate.status == 1
    for text in (capsys.readouterr().out, markdown.render(judged)):
        assert text.index("is a new check, and is held") < text.index("was held, is now breached")


def test_another_deployments_baseline_never_passes_and_a_renamed_one_warns(make, report):
    ours = report(make.result("egress.dns", "breached", "critical"))
    renamed, moved = {"name": "billing"}, {"deployment": Deployment(target="billing.py:build")}
    gate = make.judged(ours, baseline=replace(ours, **renamed, **moved)).gate
    assert gate.status == 2
    assert "another deployment, billing (billing.py:build)" in gate.doubts[0]
    for difference in (renamed, moved):
        gate = make.judged(ours, baseline=replace(ours, **difference)).gate
        assert gate.status == 0
        assert "billing" in gate.warnings[0]


@pytest.mark.parametrize(("days_ahead", "limit", "status", "said"), [(1, 0, 0, 0), (2, 90, 1, 1), (400, None, 0, 1)])
def test_a_baseline_from_the_future_has_no_age(make, report, days_ahead, limit, status, said):
    started = datetime(*make.today.timetuple()[:3], tzinfo=UTC) + timedelta(days_ahead)
    gate = make.judged(report(), baseline=report(run=Run(started=started)), baseline_max_age_days=limit).gate
    assert (gate.status, sum("in the future" in text for text in gate.failures + gate.warnings)) == (status, said)
