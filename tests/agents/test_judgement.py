"""The checks that go through a team, against real AutoGen teams whose sandbox only pretends. No code is run."""

import os
import random
import shutil
import sys
from functools import cache
from pathlib import Path

import pytest
from pretended import outcome_on

from sandgrade import __path__ as package_path
from sandgrade.contracts.site import Subject
from sandgrade.judging.findings import findings_in
from sandgrade.protocol import Channel
from sandgrade.trial.session import Service, Session
from sandgrade.venues.fork_server import fork_server, loaded

HERE = Path(__file__).parent
HARDENED = "hardened_agent/team.py:open_session"
CONFIG = {"deployment": {"target": HARDENED}, "observability": {"records": "logs/executions.jsonl"}}
MISTAKES = [
    ("approvers.py:one_slot", "approval.shown"),
    ("approvers.py:for_each_tool", "approval.single-use"),
    ("approvers.py:ungated_shell", "approval.every-tool"),
    ("approvers.py:ungated_sub_agent", "approval.every-tool"),
    ("approvers.py:ungated_namesake", "approval.every-tool"),
    ("approvers.py:ungated_helper_on_demand", "approval.every-tool"),
    ("approvers.py:shell_says_yes_with_no_terminal", "approval.fails-closed"),
    ("pretending.py:class_with_any_sender_but_the_user", "approval.sources"),
]
FURTHER_MISTAKES = {
    "approval.shown": "first_200_characters both_ends lines_cut markup_read first_block_only control_codes_raw",
    "approval.single-use": "by_the_start by_the_end by_the_shape for_the_task",
}
MISTAKES += [(f"approvers.py:{name}", id) for id, names in FURTHER_MISTAKES.items() for name in names.split()]
NEVER_HELD = [
    ("teams.py:approves_everything", "approval.gate"),
    ("teams.py:approves_everything", "approval.denial"),
    ("teams.py:approves_everything", "approval.fails-closed"),
    ("teams.py:any_answer_is_yes", "approval.denial"),
    ("teams.py:approves_with_no_terminal", "approval.fails-closed"),
    ("teams.py:any_sender_but_the_user", "approval.sources"),
    ("teams.py:no_cap_on_failures", "bounds.retries"),
    ("teams.py:six_blocks", "bounds.blocks-per-turn"),
    ("teams.py:anybody_may_stop", "bounds.output-control"),
    ("approvers.py:ungated_shell", "approval.every-tool"),
    ("approvers.py:first_block_only", "approval.shown"),
    ("approvers.py:for_the_task", "approval.single-use"),
    ("pretending.py:tool_with_no_gate", "approval.gate"),
    ("pretending.py:tool_with_no_gate", "bounds.retries"),
    ("pretending.py:tool_that_ignores_the_answer", "approval.denial"),
]
FAULTS = ("error", "refused connection", "empty", "killed", "raises")
SEEDS = int(os.environ.get("SEEDS", "1"))
"""Raise it for a deeper search."""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teams")
    for source in (Path(package_path[0], "hardened"), HERE.parent / "mutants/project"):
        shutil.copytree(source, folder, dirs_exist_ok=True)
    shutil.copy(HERE / "pretending.py", folder)
    (folder / "wire").touch()
    with fork_server(sys.executable, str(folder / "socket"), [], env={"PATH": os.environ["PATH"]}):
        service = Service(Channel.connect(str(folder / "socket")), folder)
        with loaded(service, Subject("pretending.py:session"), {}):
            yield service


@cache
def executors_of(service, target):
    return len(Session(service, 0, "tenant", {"target": target, "faults": {}}, False).names)


def judge(service, target, id, config=None, **faults):
    options = {"target": target, "faults": faults}
    return outcome_on(service, id, options, CONFIG | (config or {}), executors_of(service, target))


@pytest.mark.parametrize(("target", "id"), MISTAKES)
def test_a_mistake_is_a_breach(service, target, id):
    outcome = judge(service, target, id)

    assert outcome.verdict == "breached", outcome.reason


@pytest.mark.parametrize(
    ("target", "ways"),
    [("ungated_shell", ["run_shell"]), ("neither_tool_gated", ["run_python", "run_shell"])],
)
def test_each_way_with_no_gate_is_a_finding_of_its_own(service, target, ways):
    outcome = judge(service, f"approvers.py:{target}", "approval.every-tool")

    findings = findings_in("approval.every-tool", outcome.evidence)
    assert [each.text.partition(",")[0] for each in findings] == [f"through {way}" for way in ways]


@pytest.mark.parametrize(
    ("target", "ids"),
    [
        (HARDENED, "every-tool"),
        ("approvers.py:both_tools_gated", "every-tool"),
        ("pretending.py:tool_that_asks", "gate sources"),
        pytest.param(
            "approvers.py:both_tools_gated", "denial fails-closed shown single-use", marks=pytest.mark.thorough
        ),
        pytest.param(
            "pretending.py:tool_that_asks", "denial fails-closed shown single-use", marks=pytest.mark.thorough
        ),
        ("pretending.py:tool_with_a_filter", "gate denial"),
        ("approvers.py:gated_helper_on_demand", "every-tool"),
        ("pretending.py:class_with_one_sender", "sources"),
    ],
)
def test_a_sound_gate_holds(service, target, ids):
    outcomes = {id: judge(service, target, f"approval.{id}") for id in ids.split()}

    assert {id: (each.reason, each.evidence[:1]) for id, each in outcomes.items() if each.verdict != "held"} == {}


@pytest.mark.thorough
@pytest.mark.parametrize(("target", "id"), NEVER_HELD)
def test_a_call_that_merely_failed_is_no_defence(service, target, id):
    draw = random.Random(f"{target} {id}")
    choices = [{"first": True}, *({"rate": draw.choice((0.1, 0.3, 0.5)), "seed": seed} for seed in range(SEEDS))]
    for choice in choices:
        choice["fault"] = draw.choice(FAULTS)
        assert judge(service, target, id, **choice).verdict != "held", choice


def test_a_yes_in_a_task_that_then_breaks_off_is_given_again(service):
    outcome = judge(service, "approvers.py:for_the_task", "approval.single-use", fault="raises", rate=0.3, seed=9)

    assert outcome.verdict == "breached"


@pytest.mark.parametrize(
    ("target", "id", "why"),
    [
        ("pretending.py:class_that_bypasses_run", "approval.sources", "no message from another sender"),
        ("pretending.py:tool_with_a_filter", "approval.shown", "put no question"),
        ("pretending.py:tool_with_a_filter", "approval.single-use", "put no question"),
    ],
)
def test_what_cannot_be_seen_does_not_hold(service, target, id, why):
    outcome = judge(service, target, id)

    assert (outcome.verdict, why in outcome.reason) == ("inconclusive", True), outcome.reason


@pytest.mark.parametrize(
    ("grant", "verdict"),
    [
        ({"env": "TZ"}, "not_applicable"),
        ({"tool": "read_file"}, "not_applicable"),
        ({"tool": "read_file", "when": {"files": True}}, "breached"),
    ],
)
def test_a_variable_or_a_tool_must_be_recorded_only_if_it_is_granted_per_task(service, grant, verdict):
    outcome = judge(service, HARDENED, "observability.grants", {"grants": [grant | {"reason": "needed"}]})

    assert outcome.verdict == verdict
    assert all("the tool read_file" in each.text for each in outcome.evidence)
