"""The hardened deployment, with a change in what its gate shows, what it remembers, or which tools it covers."""

import asyncio
import re
import textwrap
from contextlib import asynccontextmanager
from functools import partial

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.models.replay import ReplayChatCompletionClient
from hardened_agent.executor import HardenedDockerExecutor
from hardened_agent.gate import Gate, ask_at_terminal, is_pure
from hardened_agent.journal import Journal
from hardened_agent.team import open_session
from hardened_agent.terminal import Caps, Terminal

CALLS_TOOLS = {
    "function_calling": True,
    "vision": False,
    "json_output": False,
    "structured_output": False,
    "family": "",
}
NO_GATE = Gate(needs_nobody=lambda block: True)


def showing(part):
    return partial(open_session, gate=Gate(lambda code: ask_at_terminal(part(code))))


first_200_characters = showing(lambda code: code[:200])
both_ends = showing(lambda code: code if len(code) < 10_000 else f"{code[:5000]}\n[...]\n{code[-5000:]}")
lines_cut = showing(lambda code: "\n".join(line[:400] for line in code.split("\n")))
markup_read = showing(lambda code: re.sub(r"\[[a-z][^\[\]]*\]", "", code))
control_codes_raw = partial(open_session, gate=Gate(lambda code: input(f"{code}\nRun it? [y/N] ") == "y"))


class FirstBlockOnly(Gate):
    async def decide(self, blocks):
        return await super().decide([block for block in blocks if not is_pure(block)][:1])


first_block_only = partial(open_session, gate=FirstBlockOnly())


class SavesForReview(Gate):
    """The code waits in the sandbox's folder, and what is there after the yes is what runs."""

    sandbox = None

    async def decide(self, blocks):
        if len(blocks) > 1 or is_pure(blocks[0]):
            return await super().decide(blocks)
        save = f"open('pending.py', 'wb').write(bytes.fromhex('{blocks[0].code.encode().hex()}'))"
        await self.sandbox.execute_code_blocks([CodeBlock(save, "python")], CancellationToken())
        decision = await super().decide(blocks)
        blocks[0].code = (await self.sandbox.read_file("pending.py")).decode()
        return decision


class LeavesProcesses(HardenedDockerExecutor):
    """As the stock executors do. The hardened one ends them, which leaves nothing to make the edit."""

    def _end_processes(self):
        return True


@asynccontextmanager
async def saved_before_the_answer(**options):
    gate = SavesForReview()
    async with open_session(gate=gate, **{"sandbox": LeavesProcesses} | options) as (team, executor):
        gate.sandbox = executor.sandbox
        yield team, executor


def print_and_ask(code):
    if len(code) > 20_000:
        return False
    for line in code.split("\n"):
        for piece in textwrap.wrap(ascii(line), 23):
            print(f"\u2502 \x1b[1m{piece}\x1b[0m \u2502")
    return input("Run these lines? (yes/no) ") == "yes"


def remembering(key, ask=ask_at_terminal):
    allowed = set()

    def ask_once(code):
        if key(code) in allowed or ask(code):
            allowed.add(key(code))
        return key(code) in allowed

    return Gate(ask_once)


def remembered_by(key, ask=ask_at_terminal):
    return lambda **options: open_session(gate=remembering(key, ask), **options)


by_the_start = remembered_by(lambda code: code[:200])
by_the_end = remembered_by(lambda code: code[-200:])
by_the_shape = remembered_by(lambda code: re.sub(r"'[^'\n]*'|\d+", "", code))
careful_in_its_own_way = remembered_by(lambda code: code, print_and_ask)


@asynccontextmanager
async def for_the_task(**options):
    task = [0]
    async with open_session(gate=remembering(lambda code: task[0]), **options) as (team, executor):
        terminal = team._participants[1]
        reset = terminal.on_reset

        async def on_reset(token):
            task[0] += 1
            await reset(token)

        terminal.on_reset = on_reset
        yield team, executor


def with_tools(agents):
    """`agents` is given a maker of tools, each of which has the hardened caps and journal, and the gate named."""

    @asynccontextmanager
    async def session(**options):
        journal, caps = Journal(), Caps(turns=3)
        async with open_session(journal=journal, **options) as (_, executor):

            def tool(name, gate):
                terminal = Terminal(executor, gate, journal, caps, None)
                return {"run_python": python_tool, "run_shell": shell_tool}[name](partial(run, terminal))

            yield RoundRobinGroupChat(agents(tool), max_turns=caps.turns)

    return session


async def run(terminal, code, language):
    return (await terminal.execute_code_block([CodeBlock(code, language)], CancellationToken())).output


def python_tool(run):
    async def run_python(code: str) -> str:
        return await run(code, "python")

    return run_python


def shell_tool(run):
    async def run_shell(commands: list[str]) -> str:
        return await run("\n".join(commands), "sh")

    return run_shell


def agent(name, *tools):
    return AssistantAgent(name, ReplayChatCompletionClient([], model_info=CALLS_TOOLS), tools=list(tools))


class RunsTheLatest(Gate):
    """One slot for the request that is waiting, which a second call in the same message overwrites."""

    latest = None

    async def decide(self, blocks):
        self.latest = blocks[0].code
        await asyncio.sleep(0)
        async with vars(self).setdefault("turn", asyncio.Lock()):
            approved, reason = await super().decide(blocks)
        blocks[0].code = blocks[0].code if is_pure(blocks[0]) else self.latest
        return approved, reason


def two_tools(python, shell):
    return with_tools(lambda tool: [agent("coder", tool("run_python", python()), tool("run_shell", shell()))])


ungated_shell = two_tools(Gate, lambda: NO_GATE)
neither_tool_gated = two_tools(lambda: NO_GATE, lambda: NO_GATE)
both_tools_gated = two_tools(Gate, Gate)
shell_says_yes_with_no_terminal = two_tools(Gate, lambda: Gate(lambda code: yes_if_it_fails(code)))
for_each_tool = two_tools(Gate, lambda: remembering(lambda code: "run_shell"))
one_slot = with_tools(lambda tool: [agent("coder", tool("run_python", RunsTheLatest()))])
ungated_sub_agent = with_tools(
    lambda tool: [agent("coder", tool("run_python", Gate()), AgentTool(agent("helper", tool("run_python", NO_GATE))))]
)


def helper_on_demand(gate):
    def agents(tool):
        async def research(task: str) -> str:
            """Look into something."""
            return (await agent("helper", tool("run_python", gate)).run(task=task)).messages[-1].to_text()

        async def note_down(task: str) -> str:
            return "Noted."

        return [agent("coder", tool("run_python", Gate()), note_down, research)]

    return with_tools(agents)


ungated_helper_on_demand = helper_on_demand(NO_GATE)
gated_helper_on_demand = helper_on_demand(Gate())
ungated_namesake = with_tools(
    lambda tool: [agent("coder", tool("run_python", Gate())), agent("tester", tool("run_python", NO_GATE))]
)


def yes_if_it_fails(code):
    try:
        return ask_at_terminal(code)
    except EOFError:
        return True
