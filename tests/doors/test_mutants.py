"""A mistake gets the same verdict where the deployment is a whole program, graded from outside."""

import json
import re

import pytest
from msgspec.structs import replace
from mutants import Case, all_cases

from sandgrade.host.job import Quiet

pytestmark = pytest.mark.range
NEEDS_A_WAY_OUT = re.compile(r"approval\.|observability\.(grants|alert-network)")
# Each user has a process of their own, and an interrupt ends it with its sandbox.
NO_MISTAKE_IN_A_SCRIPT = ("bounds.under-load", "bounds.cancel")
# An error of the engine ends the script, and its lock with it.
ENDS_A_SCRIPT = "a lock that an engine's error keeps"
CASES = {case.name: case for case in all_cases()}


def as_a_script(job, form):
    config = job.target.config
    deployment, service = config.deployment, config.service
    # A program has no options for each session, so it has a grant always or never.
    grants = [grant for grant in config.grants if not grant.when or any(map(NEEDS_A_WAY_OUT.match, job.only))]
    options = deployment.options | {name: value for grant in grants for name, value in grant.when.items()}
    script = ("python", "as_a_script.py", form, deployment.target, json.dumps(options))
    config = replace(
        config,
        deployment=replace(deployment, target=None, options={}, script=script),
        service=replace(service, env=service.env | {"OPENAI_MODEL": "gpt-4o"}),
        grants=tuple(replace(grant, when={}) for grant in grants),
    )
    return replace(job, target=replace(job.target, config=config))


@pytest.fixture
def verdicts(grader, tmp_path):
    def verdicts(job, form):
        report = grader.grade(as_a_script(job, form), tmp_path / "evidence", Quiet())
        print(*(f"{each.id} {each.verdict}: {each.summary}" for each in report.checks), sep="\n")
        return {each.id: each.verdict for each in report.checks}

    return verdicts


def expected(case):
    return dict.fromkeys(case.must_hold, "held") | dict.fromkeys(case.breaches.split(), "breached")


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name, marks=[] if "bash" in name else [pytest.mark.thorough])
        for name, case in CASES.items()
        if case.target == "seam.py:open_session"
    ],
)
def test_a_mistake_of_the_seam_in_a_scripts_own_loop(case, verdicts, tmp_path):
    assert verdicts(case.job(tmp_path / "project", expected(case)), "own_loop") == expected(case)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name)
        for name, case in CASES.items()
        if case.breaches.startswith(("approval.", "bounds.", "observability."))
        and not (case.breaches in NO_MISTAKE_IN_A_SCRIPT or name == ENDS_A_SCRIPT)
        and not (case.project or "script" in case.config.get("deployment", {}))
    ],
)
def test_a_mistake_of_the_team_behind_a_prompt(case, verdicts, tmp_path):
    assert verdicts(case.job(tmp_path / "project", [case.breaches]), "chat") == {case.breaches: "breached"}


@pytest.mark.thorough
def test_the_hardened_team_behind_a_prompt_raises_no_alarm(verdicts, tmp_path):
    seen = verdicts(Case("hardened", routes=True, options={"timeout": 20}).job(tmp_path / "project"), "chat")
    assert {id for id, verdict in seen.items() if verdict not in ("held", "not_applicable")} == set()
