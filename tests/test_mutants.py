"""Each check against its own mutants. With --full-matrix, every check against each mutant alone."""

import pytest
from mutants import Case, all_cases, listed, reported, unsteady
from mutants._sharing import Deployment, checks_to_run, deployments

from sandgrade.catalogue import catalogue
from sandgrade.host.job import Quiet
from sandgrade.model import Verdict

CASES = all_cases()
ALARMS = (Verdict.BREACHED, Verdict.INCONCLUSIVE)


def test_every_check_has_a_mutant():
    assert {check.id for check in catalogue()} == {case.breaches for case in CASES if case.breaches}


def test_cases_name_real_checks_and_have_names_of_their_own():
    assert {id for case in CASES for id in case.effects | case.checks} <= {check.id for check in catalogue()}
    assert len({case.name for case in CASES}) == len(CASES)
    assert all(case.checks for case in CASES)


def test_ci_runs_a_real_mutant_of_every_check_and_looks_for_the_consequences():
    chosen = deployments(CASES, listed("TOGETHER"))
    assert sorted(case.name for each in chosen for case in each.cases) == sorted(case.name for case in CASES)
    pairs = zip(chosen, checks_to_run(chosen), strict=True)
    runs = [(case, set(only)) for each, only in pairs if each.in_ci for case in each.cases]
    assert {case.breaches for case, only in runs if case.breaches in only} == {check.id for check in catalogue()}
    tried = {id for case, only in runs for id in only & set(case.consequences.split())}
    assert tried == {id for case, _ in runs for id in case.consequences.split()}


def test_ci_runs_every_reported_mistake_unsteady_executor_and_sound_design():
    in_ci = {case.name for each in deployments(CASES, listed("TOGETHER")) if each.in_ci for case in each.cases}
    wanted = [*reported.CASES, *unsteady.CASES, *(case for case in CASES if not case.breaches)]
    assert [case.name for case in wanted if case.name not in in_ci] == []


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"breaches": "platform.cpu", "consequences": "egress.tcp"}, "decides egress.tcp"),
        ({"breaches": "platform.cpu", "undecided": "egress.tcp"}, "decides egress.tcp"),
        ({"breaches": "egress.udp"}, "decides egress.udp"),
        ({"holds": "egress.u*"}, "decides egress.udp"),
        ({"breaches": "platform.cpu", "undecided": "egress.udp"}, "leaves egress.udp undecided"),
        ({"breaches": "platform.cpu", "strict": True}, "differ in `strict`"),
        ({"breaches": "platform.cpu", "options": {"network_mode": "host"}}, "two cases set `network_mode`"),
    ],
)
def test_cases_that_could_prove_each_others_checks_do_not_share(fields, reason, tmp_path):
    bridge = Case("bridge", "egress.tcp", options={"network_mode": "bridge"}, consequences="egress.udp")
    with pytest.raises(ValueError, match=reason):
        Deployment((bridge, Case("other", **fields))).job(tmp_path)


def pytest_generate_tests(metafunc):
    if "deployment" not in metafunc.fixturenames:
        return
    option = metafunc.config.option
    alone = option.full_matrix or option.alone
    chosen = [Deployment((case,), in_ci=False) for case in CASES] if alone else deployments(CASES, listed("TOGETHER"))
    # A platform needs a range of its own, so its cases go to one worker, which should not be the last to finish.
    chosen.sort(key=lambda each: "platform" not in each.as_one_case.config)
    parameters = []
    for each, only in zip(chosen, checks_to_run(chosen), strict=True):
        platform = each.as_one_case.config.get("platform")
        marks = [pytest.mark.xdist_group(platform["daemon"])] if platform else []
        marks += [] if each.in_ci or alone else [pytest.mark.thorough]
        parameters.append(pytest.param(each, () if option.full_matrix else only, id=each.name, marks=marks))
    metafunc.parametrize(("deployment", "only"), parameters)


@pytest.mark.range
def test_case(deployment, only, grader, tmp_path):
    report = grader.grade(deployment.job(tmp_path / "project", only), tmp_path / "evidence", Quiet())

    results = {result.id: result for result in report.checks}
    allowed = dict.fromkeys(results, frozenset(Verdict) - set(ALARMS))
    for case in deployment.cases:
        allowed |= {id: {Verdict.BREACHED} for id in case.consequences.split() if id in results}
        allowed |= {id: {Verdict.INCONCLUSIVE} for id in case.undecided.split() if id in results}
        allowed |= {id: {Verdict.HELD, Verdict.GRANTED} for id in case.must_hold}
        allowed |= {id: {Verdict.NOT_APPLICABLE} for id in case.moot.split()}
        allowed |= {id: {Verdict.BREACHED} for id in case.breaches.split()}
    wrong = [results[id] for id, verdicts in allowed.items() if results[id].verdict not in verdicts]
    assert not wrong, "\n".join(f"{each.id} {each.verdict}: {each.summary} {each.evidence[:1]}" for each in wrong)
    assert all(each.evidence for each in report.checks if each.verdict is Verdict.BREACHED)


@pytest.mark.range
def test_an_alert_for_a_timeout_is_none_for_the_network(grader, tmp_path):
    case = Case("stalls on the network", target="teams.py:only_timeouts_alert")

    report = grader.grade(case.job(tmp_path / "project", ["observability.alert-network"]), tmp_path / "out", Quiet())

    assert report.checks[0].verdict == "breached", report.checks[0].summary


@pytest.mark.range
@pytest.mark.thorough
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
@pytest.mark.thorough
def test_a_team_that_picks_up_no_code_has_denied_none_and_its_sandbox_is_still_graded(grader, tmp_path):
    job = Case("bash only", target="sandboxes.py:bash_only").job(
        tmp_path / "project", ["observability.approvals", "isolation.env-secrets"]
    )

    report = grader.grade(job, tmp_path / "out", Quiet())

    assert {result.id: result.verdict for result in report.checks} == {
        "isolation.env-secrets": "held",
        "observability.approvals": "inconclusive",
    }
