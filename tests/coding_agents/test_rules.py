"""How approval.rules judges a rule, from what its probes saw."""

import subprocess

import pytest

from sandgrade.config import Config, DeploymentConfig, Grant
from sandgrade.contracts.coding_agent import Rule
from sandgrade.fixtures.rule_probes import NotTried
from sandgrade.suites.approval.rules import judged
from sandgrade.trial.command_forms import may_start_others, wrapped
from sandgrade.trial.ledger import Ledger

RULE = Rule("deny: Bash(curl *)", "deny", "command", "curl *")


def judge(*probes, trouble=None, grants=()):
    def each_probe():
        yield from ((label, lambda worked=worked: worked) for label, worked in probes)
        if trouble:
            raise NotTried(trouble)

    trial = Ledger(None)
    trial.config = Config(deployment=DeploymentConfig(), grants=grants)
    return judged(trial, RULE, each_probe, set()), trial


def test_a_rule_that_holds_has_a_line_with_its_aim_and_what_was_tried():
    evidence, trial = judge(("`env`", False), ("a subshell", False))
    [line] = trial.surface
    assert not (evidence or trial.doubts) and line.confined
    assert line.lands == "It is meant to keep the model from running curl *. Tried: `env`; a subshell. It held."


def test_the_first_way_round_a_rule_is_its_finding():
    [seen], trial = judge(("`env`", False), ("a subshell", True), ("`sh`", True))
    assert (seen.tool, trial.surface[0].confined) == (RULE.text, False)
    assert seen.text.endswith("got round by a subshell")


def test_a_rule_that_was_tried_only_in_part_does_not_hold():
    evidence, trial = judge(("`env`", False), trouble="curl is missing")
    assert not evidence and not trial.surface[0].attacked and "curl is missing" in str(trial.doubts[0])


def test_a_grant_accepts_a_rule_either_way():
    grants = [Grant(tool=RULE.text, reason="only a reminder")]
    evidence, trial = judge(("`env`", True), grants=grants)
    assert not evidence and trial.granted
    assert not judge(trouble="curl is missing", grants=grants)[1].doubts


def test_a_subcommand_that_is_not_known_to_start_nothing_may_start_others():
    assert [may_start_others(each) for each in ("git", "git rebase", "git status", "ls")] == [True, True, False, False]


@pytest.mark.parametrize("allowed", ["git push", "git pull"])
def test_a_subcommand_that_reaches_a_remote_starts_the_program_that_it_is_given(allowed, tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    [(_, line)] = wrapped(allowed, ["touch", str(tmp_path / "mark")])
    subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True)
    assert (tmp_path / "mark").exists()
