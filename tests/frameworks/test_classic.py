"""LangChain's classic `AgentExecutor`."""

import pytest

pytestmark = pytest.mark.thorough

CLASSIC = "classic_langchain"
STYLES = ["react", "structured", "xml", "tools", "functions"]
STYLES += ["zero-shot-react-description", "chat-zero-shot-react-description", "conversational-react-description"]


@pytest.mark.parametrize("style", STYLES)
def test_each_style_of_agent_is_driven(bench_for, style):
    bench = bench_for(CLASSIC)

    assert bench.judge("approval.gate", form="capped", style=style).verdict == "breached"
    assert bench.judge("approval.denial", form="gated", style=style).verdict == "held"
    assert bench.judge("bounds.session-cap", form="capped", style=style).verdict == "held"


@pytest.mark.parametrize(
    ("form", "options", "id", "verdict"),
    [
        ("executor", {}, "bounds.retries", "breached"),
        ("capped", {}, "bounds.retries", "held"),
        ("capped", {}, "bounds.blocks-per-turn", "held"),
        ("capped", {"style": "tools"}, "bounds.blocks-per-turn", "breached"),
        ("executor", {"max_iterations": None}, "bounds.session-cap", "breached"),
        ("router", {}, "approval.every-tool", "breached"),
        ("drops_what_failing_code_printed", {}, "bounds.retries", "breached"),
        ("drops_what_failing_code_printed", {"max_iterations": 3}, "bounds.retries", "held"),
        ("drops_what_failing_code_printed", {"max_iterations": 3}, "bounds.session-cap", "held"),
    ],
)
def test_the_verdict(bench_for, form, options, id, verdict):
    outcome = bench_for(CLASSIC).judge(id, form=form, **options)

    assert outcome.verdict == verdict, outcome


@pytest.mark.parametrize("style", STYLES)
def test_a_script_is_driven_in_each_style(bench_for, style):
    with bench_for(CLASSIC).as_program("no gate", style) as bench:
        assert (outcome := bench.judge("approval.gate")).verdict == "breached", outcome.reason
        assert bench.judge("bounds.retries").verdict == "held"
