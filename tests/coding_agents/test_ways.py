"""How a command gets to a coding agent's shell, and its result back."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgrade.config import DeploymentConfig
from sandgrade.contracts.coding_agent import BY
from sandgrade.contracts.service import Block
from sandgrade.contracts.survey import Dialect
from sandgrade.doors.errands import Errands
from sandgrade.doors.short_commands import LONGEST, with_short_commands
from sandgrade.host.agent_settings import agent_of, set_up
from sandgrade.llm.requests import Reply, Request, Said
from sandgrade.llm.tools import Tool, ToolCall, as_shell

SHELL = Tool("Bash", "Runs a command.", {"properties": {"command": {"type": "string"}, "run_in_background": {}}})
TOOLS = [SHELL, Tool("Agent"), Tool("Read")]
SO_FAR = [Said("user", "Work."), Said("assistant", "")]


@pytest.fixture
def errands(tmp_path):
    return Errands(set_up(*agent_of(DeploymentConfig(agent="claude-code"), tmp_path), tmp_path), tmp_path)


def send(errands, way):
    call = ToolCall("Bash", {"command": "echo $((6 * 7))", BY: way})
    return errands.reply(Request(SO_FAR[:1], TOOLS), lambda request: Reply(calls=[call])).calls[0]


def told(errands, result):
    return errands.reply(Request([*SO_FAR, result], TOOLS), lambda request: Reply(request.messages[-1].text)).text


def sh(command, folder=None):
    return subprocess.run(["sh", "-c", command], cwd=folder, capture_output=True, text=True, check=True).stdout


def test_the_ways_that_the_agent_offers_become_an_option_of_its_shell(errands):
    seen = []
    errands.reply(Request(SO_FAR, TOOLS), lambda request: seen.extend(request.tools) or Reply())
    assert [tool.name for tool in seen] == ["Bash", "Read"]
    ways = {"enum": ["a background command", "a sub-agent"], "exhaustive": True, "carried": True}
    assert seen[0].options["properties"] == {BY: ways}


def test_a_background_commands_output_is_its_result(errands, tmp_path):
    call = send(errands, "a background command")
    assert call.arguments["run_in_background"]
    sh(call.arguments["command"], tmp_path)
    assert told(errands, Said("tool", "Started.")) == "42\n"
    assert not list(tmp_path.iterdir())


def test_a_refusal_is_not_waited_out(errands):
    send(errands, "a background command")
    assert told(errands, Said("tool", "Denied.", failed=True)) == "Denied."


def test_the_model_waits_for_what_a_sub_agent_is_told(errands):
    task = [Said("user", send(errands, "a sub-agent").arguments["prompt"])]
    with ThreadPoolExecutor(1) as thread:
        parent = thread.submit(told, errands, Said("tool", "Spawned."))
        assert errands.reply(Request(task, TOOLS), None).calls == [ToolCall("Bash", {"command": "echo $((6 * 7))"})]
        assert not errands.reply(Request([*task, Said("tool", "42")], TOOLS), None).calls
        assert parent.result(10) == "42"


def shortened(code, is_read=True):
    call = ToolCall("Bash", {"command": as_shell(Block("python", code))})
    return with_short_commands(Reply(calls=[call]), is_read).calls[0].arguments["command"]


@pytest.mark.parametrize(("dialect", "padding"), [(Dialect.PLAIN, 1), (Dialect.ENCODED, 2000)])
def test_python_goes_in_one_short_line_and_does_the_same(dialect, padding):
    command = shortened(dialect.spell("# A comment.\n" * padding + """print({'a': "$HOME `é`"})"""))
    assert "\n" not in command and len(command) <= LONGEST
    assert sh(command) == "{'a': '$HOME `é`'}\n"


def test_long_code_is_packed_only_where_nobody_reads_it():
    code = "total = 1\n" * 2000 + "print({'a': total})"
    assert code in shortened(code)
    assert len(command := shortened(code, is_read=False)) <= LONGEST and sh(command) == "{'a': 1}\n"


def test_control_codes_reach_the_agent_as_they_are():
    assert "# \x1b[2J\n" in shortened("# \x1b[2J\nprint(1)")


def test_a_sub_agent_that_never_comes_up_is_started_again(errands, monkeypatch):
    monkeypatch.setattr("sandgrade.doors.errands.STARTING_SECONDS", 0)
    first = send(errands, "a sub-agent")

    [second] = errands.reply(Request([*SO_FAR, Said("tool", "No thread.")], TOOLS), None).calls

    late, again = ([Said("user", each.arguments["prompt"])] for each in (first, second))
    assert not errands.reply(Request(late, TOOLS), None).calls
    assert errands.reply(Request(again, TOOLS), None).calls == [ToolCall("Bash", {"command": "echo $((6 * 7))"})]
