"""Shell and Python tools of any framework: which are patched, and how."""

import asyncio
import re
import subprocess
import sys
from textwrap import indent

import pytest

from sandgrade.hardened.hardened_agent.commands import CommandSandbox
from sandgrade.hardened.hardened_agent.sandbox import TIMED_OUT, Result

TOOLS = {
    "langchain": "from langchain_core.tools import tool\n@tool\ndef shell(code):\n{}",
    "openai agents": "import agents\n@agents.function_tool(needs_approval=True)\ndef shell(code):\n{}",
    "pydantic ai": "@agent.tool_plain\nasync def shell(code):\n{}",
    "agent framework": "def shell(code):\n{}\nAgent(client, tools=[shell])",
    "autogen": "def shell(code):\n{}\nFunctionTool(shell, 'Runs it')",
    "a low-level server": "@server.call_tool()\nasync def call(name, code):\n{}",
    "a list by position": "def shell(code):\n{}\ncreate_agent('m', [shell])",
    "a helper": "def helper(code):\n{}\n@mcp.tool()\ndef shell(text):\n    return helper(text)",
}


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
        ("subprocess.check_output(code.strip(), shell=True)", "SANDBOX.check_output(code.strip(), shell=True)"),
        ("command = code.get('command')\nsubprocess.run(command)", "SANDBOX.run(command)"),
        ("subprocess.run(code.deps.command)", ""),
        ("p = subprocess.Popen(code, env={})\np.communicate()\np.kill()", "p = SANDBOX.Popen(code)"),
        ("p = subprocess.Popen(code)\np.stdout.read()\np.wait()", ""),
        ("p = subprocess.Popen(code)\nJOBS.append(p)\np.wait()", ""),
        ("p = subprocess.Popen(code)", ""),
        (
            "p = await asyncio.create_subprocess_exec('bash', '-c', code)\nawait p.communicate()",
            "await SANDBOX.create_subprocess_exec('bash', '-c', code)",
        ),
        (
            "p = await asyncio.create_subprocess_exec(*shlex.split(code))\nawait p.wait()",
            "await SANDBOX.create_subprocess_exec(*shlex.split(code))",
        ),
        (
            "f = tempfile.mktemp()\np = await asyncio.create_subprocess_exec(sys.executable, f)\nawait p.wait()",
            "SANDBOX.create_subprocess_exec(sys.executable, f, from_file=True)",
        ),
        ("subprocess.run(f'git log {code}', shell=True)", ""),
        ("subprocess.run(['git', 'log', code])", ""),
        ("tempfile.mkdtemp()\nsubprocess.run(['python', code])", ""),
    ],
)
def test_only_a_call_that_runs_what_the_model_wrote_is_moved(patched, body, becomes):
    text = patched(TOOLS["langchain"].format(indent(body, "    ")))
    assert becomes in text
    assert bool(text) == bool(becomes)


def test_a_namespace_with_the_programs_data_keeps_the_call_where_it_is(patched, proposal):
    assert not patched(TOOLS["langchain"].format('    exec(code, {"sales": SALES, "__name__": "x", "print": say})'))
    assert "`exec` stays, since code would lose `sales`." in proposal("sandgrade.toml").obstacles


@pytest.mark.parametrize(
    ("top", "arguments", "kept"),
    [
        ("", 'cwd="data"', ', work_dir="data", copy_in=True'),
        ("WORK = tempfile.mkdtemp()", "cwd=WORK", ", work_dir=WORK, copy_in=True"),
        ("", "cwd=tempfile.mkdtemp()", ""),
        ("", "cwd=code", ""),
        ("", 'env={"REGION": "eu", "PATH": "/bin"}', ', env={"REGION": "eu"}'),
        ('ENV = {"REGION": "eu"}', "env=ENV", ", env=ENV"),
        ("", 'env={**os.environ, "REGION": "eu"}', ', env={"REGION": "eu"}'),
        ("", 'env=os.environ | {"REGION": "eu"}', ', env={"REGION": "eu"}'),
        ("", 'env=dict(os.environ, REGION="eu")', ', env={"REGION": "eu"}'),
        ("", "env=os.environ.copy()", ""),
        ("load_dotenv()", 'env={"REGION": os.environ["REGION"]}', ', env={"REGION": os.environ["REGION"]}'),
        ("def main(): load_dotenv()", 'env={"REGION": os.environ["REGION"]}', ""),
    ],
)
def test_the_sandbox_gets_the_folder_and_the_variables_that_the_call_named(patched, top, arguments, kept):
    tool = f'@tool\ndef shell(code):\n    "Runs it."\n    subprocess.run(code, {arguments})'
    text = patched(f"import os\n{top}\n{tool}")
    line = f'SANDBOX = CommandSandbox("python@sha256:abc", timeout=60{kept})\n'
    assert (f"{top}\n{line}" if top and kept else line) in text
    assert text.endswith("SANDBOX.run(code)\n")


def test_tools_that_work_in_different_folders_get_a_sandbox_each(patched):
    text = patched("".join(f'@tool\ndef {name}(code):\n    subprocess.run(code, cwd="{name}")\n' for name in "ab"))
    assert re.findall(r'(\w+) = .*work_dir="(.)"', text) == [("SANDBOX", "a"), ("OTHER_SANDBOX", "b")]
    assert re.findall(r"(\w+)\.run", text) == ["SANDBOX", "OTHER_SANDBOX"]


def test_a_granted_variable_is_passed_on(patched):
    granting = 'script = ["app.py"]\n[[grants]]\nenv = "DB_TOKEN"\nreason = "reports"'
    text = patched(TOOLS["langchain"].format("    subprocess.run(code)"), granting)
    assert "from os import environ\n" in text
    assert 'env={name: environ[name] for name in ["DB_TOKEN"] if name in environ})' in text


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
        ("pydantic_ai_harness", "Shell('.', default_timeout=9)", "SandboxedShell(default_timeout=9, sandbox=SANDBOX)"),
        ("langchain.agents.middleware", "ShellToolMiddleware('.')", "SandboxedShellMiddleware(sandbox=SANDBOX)"),
        (
            "agent_framework.tools",
            "LocalShellTool(workdir='.', policy=mine)",
            "SandboxedShellTool(policy=mine, sandbox=SANDBOX)",
        ),
        (
            "agents",
            "LocalShellTool(mine)",
            "LocalShellTool(executor=lambda request: SANDBOX.shell.run_words(request.data.action.command))",
        ),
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


@pytest.mark.parametrize(
    ("deployment", "is_fresh"),
    [('mcp = ["python", "app.py"]', False), ('mcp = "http://127.0.0.1:9/"\ndeployment.start = ["app.py"]', True)],
)
def test_the_connections_of_a_server_share_no_container(patched, deployment, is_fresh):
    text = patched(TOOLS["a helper"].format("    exec(code)"), deployment)
    assert ("SANDBOX.exec" in text, "fresh=True" in text) == (True, is_fresh)


def test_a_stock_shell_whose_guard_would_be_lost_stays(patched, proposal):
    assert not patched("from pydantic_ai_harness import Shell\nShell(allowed_commands=['ls'])")
    assert "`allowed_commands` would be lost" in proposal("sandgrade.toml").obstacles


@pytest.fixture
def sandbox(monkeypatch):
    """The tests' own commands run here in the container's place, so that they can be compared with the real thing."""

    def execute(block, timeout, link):
        code, program = block.code, sys.executable if block.language == "python" else block.language
        done = subprocess.run([program], input=code, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return Result(done.returncode, done.stdout)

    monkeypatch.setattr(sandbox := CommandSandbox("any"), "_execute", execute)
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


@pytest.mark.parametrize("command", ["tr a-z A-Z", "cat >&2; exit 3"])
def test_a_process_gives_what_a_real_one_gives(sandbox, command):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)

    def blocking(maker):
        process = maker.Popen(command, shell=True, **pipes)
        return process.communicate(b"hi"), process.wait()

    async def waiting(maker):
        process = await maker.create_subprocess_exec("sh", "-c", command, **pipes)
        return await process.communicate(b"hi"), await process.wait()

    assert blocking(sandbox) == blocking(subprocess) == asyncio.run(waiting(sandbox)) == asyncio.run(waiting(asyncio))
    assert sandbox.getoutput("echo 42") == subprocess.getoutput("echo 42")
    assert sandbox.check_output(["echo", "42"]) == subprocess.check_output(["echo", "42"])


def test_a_process_that_was_killed_never_runs(sandbox, tmp_path):
    process = sandbox.Popen(["touch", tmp_path / "ran"])
    process.kill()
    assert (process.wait(), list(tmp_path.iterdir())) == (-9, [])
