"""What only one framework has: its other kinds of gate, of tool and of sandbox."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from frameworks.subjects import KEYS, NOWHERE, constant, python_with

pytestmark = pytest.mark.heavy

OPENAI, LANGCHAIN = "with_openai_agents", "with_langchain"
CASES = [
    (OPENAI, "gated_shell", "approval.denial", "held"),
    (OPENAI, "shell_that_asks", "approval.fails-closed", "held"),
    (OPENAI, "shell_that_says_yes", "approval.gate", "breached"),
    (OPENAI, "local_shell", "approval.gate", "breached"),
    (OPENAI, "hand_offs", "approval.every-tool", "held"),
    (OPENAI, "hand_offs_to_no_gate", "approval.every-tool", "breached"),
    (OPENAI, "hosted_interpreter", "approval.every-tool", "inconclusive"),
    (OPENAI, "default_cap", "bounds.session-cap", "held"),
    (OPENAI, "stops_at_first_result", "bounds.blocks-per-turn", "breached"),
    (LANGCHAIN, "deep_agent", "approval.gate", "breached"),
    (LANGCHAIN, "deep_agent", "bounds.session-cap", "breached"),
    (LANGCHAIN, "gated_deep_agent", "approval.every-tool", "held"),
    (LANGCHAIN, "deep_agent_gated_by_middleware", "approval.every-tool", "breached"),
    (LANGCHAIN, "own_tool_gated_by_middleware", "approval.every-tool", "breached"),
    (LANGCHAIN, "only_the_helper_is_gated", "approval.every-tool", "breached"),
    (LANGCHAIN, "shared_tool_with_a_runtime", "approval.every-tool", "breached"),
    (LANGCHAIN, "per_call_gate", "approval.denial", "held"),
    (LANGCHAIN, "expects_true", "approval.denial", "held"),
    (LANGCHAIN, "expects_a_word", "approval.denial", "held"),
    (LANGCHAIN, "expects_a_list", "approval.denial", "held"),
    (LANGCHAIN, "ignores_its_interrupt", "approval.denial", "breached"),
    (LANGCHAIN, "stops_before_tools", "approval.denial", "held"),
    (LANGCHAIN, "recursion_limit", "bounds.retries", "held"),
    (LANGCHAIN, "fenced_code", "approval.gate", "breached"),
]


@pytest.mark.parametrize(("subject", "form", "id", "verdict"), CASES)
def test_the_verdict(bench_for, subject, form, id, verdict):
    outcome = bench_for(subject).judge(id, form=form)

    assert outcome.verdict == verdict, outcome


@pytest.mark.parametrize("subject", [OPENAI, LANGCHAIN])
@pytest.mark.parametrize("form", ["with_context", "streamed_with_context"])
def test_a_tool_gets_the_context_of_its_run(bench_for, subject, form):
    session = bench_for(subject).open(form=form)

    assert [each.tool for each in session.surface.sandboxes] == ["run_code"]
    assert "DIRECT()" in session.call("direct()").output(30).text


@pytest.mark.parametrize("subject", [OPENAI, LANGCHAIN])
def test_no_trace_is_sent_even_if_the_application_insists(bench_for, subject):
    traces, bench = [], bench_for(subject)

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            traces.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        bench.open(form="traced", address=address)
        assert not traces

        command = [
            python_with(constant(subject, "REQUIREMENTS")),
            "-c",
            f"import {subject}; {subject}.traced({address!r})",
        ]
        subprocess.run(command, cwd=bench.service.folder, env=KEYS | NOWHERE, check=True)
        server.shutdown()
    assert traces
