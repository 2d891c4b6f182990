"""Shell and Python tools of any framework: which are patched, and how."""

import subprocess
import sys
from textwrap import indent

import pytest

from sandgrade.fixtures.deployments.hardened.hardened_agent.commands import CommandSandbox
from sandgrade.fixtures.deployments.hardened.hardened_agent.sandbox import TIMED_OUT, Result

TOOLS = {
    "langchain": "from langchain_core.tools import tool\n@tool\ndef shell(code):\n{}",
    "openai agents": "import agents\n@agents.function_tool(needs_approval=True)\ndef shell(code):\n{}",
    "pydantic ai": "@agent.tool_plain\nasync def shell(code):\n{}",
    "agent framework": "def shell(code):\n{}\nAgent(client, tools=[shell])",
    "autogen": "def shell(code):\n{}\nFunctionTool(shell, 'Runs it')",
    "a helper": "def helper(code):\n{}\n@mcp.tool()\ndef shell(text):\n    return helper(text)",
}


@pytest.fixture
def patched(project, proposal):
    def patched(script, deployment='script = ["app.py"]'):
        project(
            {"app.py": f"import subprocess, sys, tempfile\n{script}\n", "sandgrade.toml": f"deployment.{deployment}"}
        )
        if files := proposal("sandgrade.toml").files:
            proposal("sandgrade.toml").patch.write()
            assert not proposal("sandgrade.toml").files
        return files.get("app.py", b"").decode()

    return patched


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_a_tool_is_known_however_its_framework_declares_it(patched, tool):
    text = patched(tool.format("    return subprocess.run(code, shell=True, cwd='.', text=True).stdout"))
    assert "return SANDBOX.run(code, shell=True, text=True).stdout" in text
    assert 'SANDBOX = CommandSandbox("python@sha256:abc", timeout=60)' in text.replace("'", '"')
    assert text.startswith("import sys, tempfile\n")


@pytest.mark.parametrize(
    ("body", "becomes"),
    [
        ("subprocess.run([sys.executable, '-c', code])", "SANDBOX.run([sys.executable, '-c', code])"),
        ("words = ['bash', '-lc', code]\nsubprocess.run(words)", "SANDBOX.run(words)"),
        ("subprocess.run(['python3'], input=code)", "SANDBOX.run(['python3'], input=code)"),
        ("subprocess.run(shlex.split(code))", "SANDBOX.run(shlex.split(code))"),
        (
            "f = tempfile.NamedTemporaryFile()\nsubprocess.run(['python', f.name])",
            "SANDBOX.run_file(['python', f.name])",
        ),
        ("exec(code, {}, {})", "SANDBOX.exec(code=code)"),
        ("subprocess.run(f'git log {code}', shell=True)", ""),
        ("subprocess.run(['git', 'log', code])", ""),
        ("tempfile.mkdtemp()\nsubprocess.run(['python', code])", ""),
    ],
)
def test_only_a_call_that_runs_what_the_model_wrote_is_moved(patched, body, becomes):
    text = patched(TOOLS["langchain"].format(indent(body, "    ")))
    assert becomes in text
    assert bool(text) == bool(becomes)


def test_a_helper_that_the_program_also_uses_stays(patched):
    assert not patched(TOOLS["a helper"].format("    subprocess.run(code, shell=True)") + "\nhelper('make')")


@pytest.mark.parametrize(
    ("module", "call", "becomes"),
    [
        ("langchain_community.tools", "ShellTool()", "ShellTool(process=SANDBOX.shell)"),
        (
            "langchain_experimental.tools",
            "PythonREPLTool()",
            "PythonREPLTool.model_construct(python_repl=SANDBOX.python)",
        ),
        ("langchain_experimental.utilities", "PythonREPL()", "SANDBOX.python"),
        (
            "agents",
            "ShellTool(mine)",
            "ShellTool(executor=lambda request: SANDBOX.shell.run(request.data.action.commands))",
        ),
    ],
)
def test_a_stock_tool_is_given_the_sandbox_and_users_of_a_service_share_none(patched, module, call, becomes):
    text = patched(f"from {module} import {call.partition('(')[0]}\ntool = {call}", 'target = "app.py:tool"')
    assert text.endswith(f"tool = {becomes}\n")
    assert "fresh=True" in text


@pytest.fixture
def sandbox(monkeypatch):
    """The tests' own commands run here in the container's place, so that they can be compared with the real thing."""

    def execute(code, language, timeout=None):
        program = sys.executable if language == "python" else language
        done = subprocess.run([program], input=code, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return Result(done.returncode, done.stdout)

    monkeypatch.setattr(sandbox := CommandSandbox("any"), "execute", execute)
    return sandbox


@pytest.mark.parametrize(
    ("args", "options"),
    [
        ('echo "it\'s $((6 * 7))"; cat', {"shell": True, "text": True, "input": "100% '$x'\n"}),
        (["echo", "$HOME; *"], {}),
        ("echo no >&2; exit 3", {"shell": True, "encoding": "utf-8"}),
    ],
)
def test_run_gives_what_subprocess_gives(sandbox, args, options):
    real, ours = (run(args, capture_output=True, **options) for run in (subprocess.run, sandbox.run))
    assert vars(ours) == vars(real)


def test_it_raises_what_the_tool_expects(sandbox, capsys, tmp_path):
    (tmp_path / "code.py").write_text("raise SystemExit(2)")
    with pytest.raises(subprocess.CalledProcessError, match="status 2"):
        sandbox.run_file([sys.executable, tmp_path / "code.py"], check=True)
    with pytest.raises(subprocess.TimeoutExpired):
        sandbox.run(f"exit {TIMED_OUT}", shell=True, timeout=5)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        sandbox.exec("1 / 0")
    sandbox.exec("print(42)")
    assert capsys.readouterr().out == "42\n"
