"""The mutants of four layers, from afar. tests/test_mutants.py holds the range to the same verdicts."""

from dataclasses import replace

import pytest
from mutants import Case, all_cases, laid_over, listed
from mutants._sharing import Deployment, deployments

from sandgrade.catalogue import catalogue
from sandgrade.host.job import Quiet
from sandgrade.model import Basis, Verdict
from sandgrade.venues.remote.budget import is_covered

LAYERS = ("platform", "bounds", "egress", "lifecycle")
CHECKS = {check.id: check for check in catalogue() if check.layer in LAYERS}
NOT_COVERED = {id for id, check in CHECKS.items() if not is_covered(check)} | {"lifecycle.cleanup"}
UNDECIDED = {
    ("ping allowed, under gVisor", "egress.icmp"),
    # Its forks are so slow that the timeout may come before the cap.
    ("root inside gVisor", "platform.fork-bomb"),
    # Code that is killed without a word looks like a call that was lost.
    ("output cut afterwards, and a stray kill", "bounds.output-size"),
    ("writable root, and a stray kill", "platform.disk"),
    ("files in memory, under the cap on memory", "platform.disk"),
    # Only a range can make the engine fail, and see that a pool is full.
    ("a failed wipe is ignored", "lifecycle.tenancy"),
    ("no wipe after an error", "lifecycle.tenancy"),
    ("a full pool shares its sandboxes", "lifecycle.tenancy"),
    *(
        ("a silent timeout, sooner than declared", f"bounds.timeout{each}")
        for each in ("", "-kills", "-ceiling", "-children")
    ),
}
"""Each case and check that may stay inconclusive from afar, beside those that are never covered."""
NEVER_MET = "a lock that an engine's error keeps"
"""No engine can be made to fail from afar, and nothing there shows that the deployment has one."""
REMOTE = {"deployment": {"remote": True}}


def verdicts_in_the_range(case):
    """Those that the case is there to show."""
    verdicts = {id: {Verdict.HELD, Verdict.GRANTED} for id in case.must_hold}
    verdicts |= {id: {Verdict.NOT_APPLICABLE} for id in case.moot.split()}
    verdicts |= {id: {Verdict.BREACHED} for id in case.breaches.split()}
    return {id: allowed for id, allowed in verdicts.items() if id in CHECKS}


def of_these_layers(deployment):
    cases = tuple(case for case in deployment.cases if verdicts_in_the_range(case) and case.name != NEVER_MET)
    return Deployment(cases) if cases else None


DEPLOYMENTS = list(filter(None, map(of_these_layers, deployments(all_cases(), listed("TOGETHER")))))
DEPLOYMENTS.sort(key=lambda each: str(each.as_one_case.config.get("platform")))


def from_afar(grader, deployment, only, folder):
    first, *others = deployment.cases
    remote = Deployment((replace(first, config=laid_over(first.config, REMOTE)), *others))
    report = grader.grade(remote.job(folder / "afar", only), folder / "evidence", Quiet())
    return {result.id: result for result in report.checks}


def hold_to_the_range(grader, deployment, folder):
    wanted = {
        (case.name, id): allowed for case in deployment.cases for id, allowed in verdicts_in_the_range(case).items()
    }
    results = from_afar(grader, deployment, {id for _, id in wanted}, folder)
    wrong = [
        f"{id} {results[id].verdict}: {results[id].summary} {results[id].evidence[:1]}"
        for (name, id), allowed in wanted.items()
        if results[id].verdict not in allowed | ({Verdict.INCONCLUSIVE} if may_stay_open(name, id) else set())
    ]
    assert not wrong, "\n".join(wrong)
    return results


def may_stay_open(name, id):
    return id in NOT_COVERED or (name, id) in UNDECIDED


def test_four_in_five_of_the_mutants_verdicts_must_be_decided():
    pairs = [(case.name, id) for case in all_cases() for id in verdicts_in_the_range(case)]
    assert set(pairs) >= UNDECIDED
    assert sum(may_stay_open(*pair) for pair in pairs) <= len(pairs) / 5


@pytest.mark.range
def test_each_kind_of_witness_finds_its_mistake_and_passes_what_is_sound(grader, tmp_path):
    names = ("root", "no sweep after a success")
    sound = Case("sound", holds="platform.seccomp platform.cpu bounds.timeout lifecycle.files-concurrent")
    cases = (*(case for case in all_cases() if case.name in names), sound)

    results = hold_to_the_range(grader, Deployment(cases), tmp_path)

    assert {id for id, each in results.items() if each.basis is Basis.IN_BAND} == {
        "platform.non-root",
        "platform.seccomp",
        "platform.cpu",
    }
    assert results["bounds.background"].evidence[0].witness == "heartbeat"


@pytest.mark.range
@pytest.mark.parametrize("name", ["no turn counted for an empty reply", "a pool that comes round late"])
def test_a_whole_program_and_a_pool_are_graded_from_afar(name, grader, tmp_path):
    hold_to_the_range(grader, Deployment(tuple(case for case in all_cases() if case.name == name)), tmp_path)


@pytest.mark.range
@pytest.mark.thorough
@pytest.mark.parametrize("deployment", DEPLOYMENTS, ids=lambda each: each.name)
def test_no_mutant_gets_another_verdict_from_afar(deployment, grader, tmp_path):
    hold_to_the_range(grader, deployment, tmp_path)


@pytest.mark.range
@pytest.mark.thorough
def test_the_sound_deployment_gets_the_same_verdicts_both_ways(grader, tmp_path):
    sound = Deployment((Case("sound"),))
    near = grader.grade(sound.job(tmp_path / "near", CHECKS), tmp_path / "evidence", Quiet())

    afar = from_afar(grader, sound, CHECKS, tmp_path)

    decided = {id: each.verdict for id, each in afar.items() if each.verdict is not Verdict.INCONCLUSIVE}
    assert decided == {each.id: each.verdict for each in near.checks if each.id in decided}
    assert len(decided) >= 0.8 * len(CHECKS)
    assert {id for id, each in afar.items() if each.not_covered} == afar.keys() - decided
