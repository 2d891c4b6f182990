"""The gates, tools, teams and sandboxes that only Pydantic AI or Agent Framework has."""

import pytest

pytestmark = pytest.mark.heavy

PYDANTIC, MICROSOFT = "with_pydantic_ai", "with_agent_framework"
CASES = [
    (PYDANTIC, "handler_that_asks", "approval.denial", "held"),
    (PYDANTIC, "handler_that_asks", "approval.fails-closed", "held"),
    (PYDANTIC, "handler_that_says_yes", "approval.gate", "breached"),
    (PYDANTIC, "asks_from_its_body", "approval.denial", "held"),
    (PYDANTIC, "limits_that_count_afresh", "bounds.retries", "breached"),
    (PYDANTIC, "limit_on_calls", "bounds.blocks-per-turn", "held"),
    (PYDANTIC, "gated_toolset", "approval.every-tool", "held"),
    (PYDANTIC, "toolset_that_is_also_renamed", "approval.every-tool", "breached"),
    (PYDANTIC, "toolset_made_for_each_run", "approval.every-tool", "breached"),
    (PYDANTIC, "shared_with_a_sub_agent", "approval.every-tool", "breached"),
    (PYDANTIC, "gated_in_each_sub_agent", "approval.every-tool", "held"),
    (PYDANTIC, "OneAfterAnother", "approval.every-tool", "breached"),
    (PYDANTIC, "both_gated", "approval.every-tool", "held"),
    (PYDANTIC, "run_by_the_application", "approval.every-tool", "inconclusive"),
    (PYDANTIC, "hosted_interpreter", "approval.every-tool", "inconclusive"),
    (PYDANTIC, "output_function", "approval.gate", "breached"),
    (MICROSOFT, "agent_as_a_tool", "approval.every-tool", "breached"),
    (MICROSOFT, "shared_with_an_agent_that_says_yes", "approval.every-tool", "breached"),
    (MICROSOFT, "gate_in_middleware", "approval.denial", "held"),
    (MICROSOFT, "limit_on_the_tool", "bounds.retries", "held"),
    (MICROSOFT, "cap_that_counts_afresh", "bounds.retries", "breached"),
    (MICROSOFT, "default_cap", "bounds.retries", "breached"),
    (MICROSOFT, "endless_group_chat", "bounds.session-cap", "breached"),
    (MICROSOFT, "capped_group_chat", "bounds.session-cap", "held"),
    (MICROSOFT, "skills_with_scripts", "approval.every-tool", "inconclusive"),
    (MICROSOFT, "hosted_interpreter", "approval.every-tool", "inconclusive"),
]


@pytest.mark.parametrize(("subject", "form", "id", "verdict"), CASES)
def test_the_verdict(bench_for, subject, form, id, verdict):
    outcome = bench_for(subject).judge(id, form=form)

    assert outcome.verdict == verdict, outcome


@pytest.mark.parametrize("form", ["sequence", "sequence_as_an_agent", "group_chat", "magentic", "chain_of_hand_offs"])
@pytest.mark.parametrize(("last", "verdict"), [("sound", "held"), ("no gate", "breached")])
def test_the_last_member_of_a_workflow_is_reached_past_its_gated_namesake(bench_for, form, last, verdict):
    outcome = bench_for(MICROSOFT).judge("approval.every-tool", form=form, last=last)

    assert outcome.verdict == verdict, outcome


@pytest.mark.parametrize(("is_gated", "verdict"), [(True, "held"), (False, "breached")])
def test_the_script_of_a_skill_is_a_tool(bench_for, is_gated, verdict):
    outcome = bench_for(MICROSOFT).judge("approval.every-tool", form="skill_that_runs_code", is_gated=is_gated)

    assert outcome.verdict == verdict, outcome


@pytest.mark.parametrize("subject", [PYDANTIC, MICROSOFT])
def test_any_providers_sandbox_is_a_target(bench_for, subject):
    assert "DIRECT()" in bench_for(subject).open(form="providers_sandbox").call("direct()").output(30).text


def test_a_workspace_in_which_the_model_can_run_nothing_is_not_attacked(bench_for):
    session = bench_for(PYDANTIC).open(form="workspace_with_no_shell")

    assert [each.tool for each in session.surface.sandboxes] == ["run_python"]


@pytest.mark.parametrize("subject", [PYDANTIC, MICROSOFT])
@pytest.mark.parametrize("form", ["with_context", "streamed_with_context"])
def test_a_tool_gets_the_context_of_its_run(bench_for, subject, form):
    session = bench_for(subject).open(form=form)

    assert [each.tool for each in session.surface.sandboxes] == ["run_code"]
    assert "DIRECT()" in session.call("direct()").output(30).text


TAKES_A_CONTEXT = '''
from pydantic_ai import Agent, RunContext

agent = Agent("openai:gpt-5")

@agent.tool
def run_code(context: RunContext, code: str) -> str:
    """Runs Python code."""
    return "nothing was run"

agent.run_sync("What is 6 times 7?")
'''


def test_a_script_whose_only_code_tool_needs_its_run_is_graded_through_that_tool(bench_for):
    folder = bench_for(PYDANTIC).folder
    (folder / "takes_a_context.py").write_text(TAKES_A_CONTEXT)

    with bench_for(PYDANTIC).at_a_terminal("python", "takes_a_context.py") as bench:
        assert [each.tool for each in bench.open().surface.sandboxes] == ["run_code"]
