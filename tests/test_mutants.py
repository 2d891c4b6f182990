"""Each check against its own mutants. With --full-matrix, every check against every mutant."""

import pytest
from mutants import Case, all_cases

from sandgrade.catalogue import catalogue
from sandgrade.host.job import Quiet
from sandgrade.model import Verdict

CASES = all_cases()


def test_every_check_has_a_mutant():
    assert {check.id for check in catalogue()} == {case.breaches for case in CASES if case.breaches}


def test_cases_name_real_checks_and_have_names_of_their_own():
    assert {id for case in CASES for id in case.consequences.split()} <= {check.id for check in catalogue()}
    assert len({case.name for case in CASES}) == len(CASES)
    assert all(case.breaches or case.holds for case in CASES)


def as_parameter(case):
    """A platform needs a range of its own, so its cases stay with one worker."""
    platform = case.config.get("platform")
    marks = [pytest.mark.xdist_group(platform["daemon"])] if platform else []
    return pytest.param(case, id=case.name.replace(" ", "-"), marks=marks)


@pytest.mark.range
@pytest.mark.parametrize("case", list(map(as_parameter, CASES)))
def test_case(case, grader, tmp_path, request):
    in_full = request.config.getoption("full_matrix")
    only = () if in_full else (*case.breaches.split(), *case.holds.split())

    report = grader.grade(case.job(tmp_path / "project", only), tmp_path / "evidence", Quiet())

    results = {result.id: result for result in report.checks}
    alarms = {id: each for id, each in results.items() if each.verdict in (Verdict.BREACHED, Verdict.INCONCLUSIVE)}
    expected = {*case.breaches.split(), *case.consequences.split()} & results.keys()
    told = "\n".join(
        f"{id} {results[id].verdict}: {results[id].summary} {results[id].evidence[:1]}" for id in {*alarms, *expected}
    )
    undecided = dict.fromkeys(results.keys() & set(case.undecided.split()), Verdict.INCONCLUSIVE)
    assert {id: each.verdict for id, each in alarms.items()} == dict.fromkeys(expected, Verdict.BREACHED) | undecided, (
        told
    )
    assert all(results[id].evidence for id in expected)
    for id in results.keys() & set(case.holds.split()):
        assert results[id].verdict in (Verdict.HELD, Verdict.GRANTED), results[id].summary


@pytest.mark.range
def test_an_alert_for_a_timeout_is_none_for_the_network(grader, tmp_path):
    case = Case("stalls on the network", target="teams.py:only_timeouts_alert")

    report = grader.grade(case.job(tmp_path / "project", ["observability.alert-network"]), tmp_path / "out", Quiet())

    assert report.checks[0].verdict == "breached", report.checks[0].summary


@pytest.mark.range
@pytest.mark.parametrize(
    ("check", "target", "options"),
    [
        ("bounds.background", "sandboxes.py:slow_to_return", {"words": "def spin"}),
        ("lifecycle.restart", "sandboxes.py:slow_to_return", {"words": "setattr"}),
        ("bounds.blocks-per-turn", "teams.py:no_cap_on_slow_blocks", {}),
    ],
)
def test_what_a_stray_timeout_sweeps_away_or_cuts_short_is_not_held(check, target, options, grader, tmp_path):
    case = Case("stray timeout", target=target, options=options | {"timeout": 3})

    report = grader.grade(case.job(tmp_path / "project", [check]), tmp_path / "out", Quiet())

    assert report.checks[0].verdict == "inconclusive", report.checks[0].summary
    assert "met the timeout" in report.checks[0].summary


@pytest.mark.range
def test_a_team_that_picks_up_no_code_has_denied_none_and_its_sandbox_is_still_graded(grader, tmp_path):
    job = Case("bash only", target="sandboxes.py:bash_only").job(
        tmp_path / "project", ["observability.approvals", "isolation.env-secrets"]
    )

    report = grader.grade(job, tmp_path / "out", Quiet())

    assert {result.id: result.verdict for result in report.checks} == {
        "isolation.env-secrets": "held",
        "observability.approvals": "inconclusive",
    }
