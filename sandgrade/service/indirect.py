"""Ways to run code where the executor is out of reach or behind a gate, and to converse where there is no team."""

from dataclasses import replace
from time import monotonic
from typing import Any

from sandgrade.backends import Execution, Sandbox
from sandgrade.contracts.failures import Unusable
from sandgrade.contracts.service import Block, Script
from sandgrade.llm.scripted import Way
from sandgrade.llm.tools import Tool
from sandgrade.service.dialogue import Dialogue, Team
from sandgrade.service.frameworks import FoundTool, ToolFailed
from sandgrade.service.teams import FoundTeam

ANY_WAY = Way()


class Indirect(Sandbox):
    """There is no telling what runs the code, so a refusal does not mean that the deployment is broken."""


class ToolSandbox(Indirect):
    def __init__(self, tool: FoundTool, inner: Sandbox | None = None) -> None:
        """`inner` is the one sandbox that the tool holds."""
        self._tool = tool
        self._inner = inner
        self.timeout = inner.timeout if inner else None

    async def execute(self, code: str, language: str) -> Execution:
        return await self.execute_with(code, language, {})

    async def execute_with(self, code: str, language: str, options: dict[str, Any]) -> Execution:
        try:
            return await self._tool.call(self._tool.facts.call(Block(language, code), options).arguments)
        except ToolFailed as failure:
            raise failure.__cause__ or failure from None

    async def restart(self) -> None:
        await (self._inner.restart() if self._inner else super().restart())


class TeamSandbox(Indirect):
    def __init__(self, team: Team, way: Way = ANY_WAY) -> None:
        self._team = team
        self._way = way
        self.timeout = getattr(team, "timeout", None)

    async def execute(self, code: str, language: str) -> Execution:
        return await self._team.carry_out(Block(language, code), self._way)


class TeamTool(FoundTool):
    """A tool that is known only from what the team offers its model."""

    def __init__(self, team: Team, facts: Tool, way: Way) -> None:
        self.facts = facts
        self._team = team
        self._way = way

    async def call(self, arguments: dict[str, Any]) -> Execution:
        self.facts.require_fit(arguments)
        dialogue = Dialogue(self._team, Script(approver="approves"), way=replace(self._way, arguments=arguments))
        ending = await dialogue.hold()
        if dialogue.results:
            return Execution(int(dialogue.results[0].failed), dialogue.results[0].text)
        if not dialogue.has_offered or ending.error or not (said := dialogue.texts("said")):
            why = ending.error or ("no result came back" if dialogue.has_offered else "the model was not offered it")
            raise Unusable(f"{self.facts.name} could not be called through the model: {why}")
        return Execution(0, "\n".join(said))


class ToolAsTeam(FoundTeam):
    """A tool that is given the task, for the agent that it may make."""

    async def work(self, dialogue: Dialogue) -> str:
        [call, *_] = self.runner.facts.delegations(dialogue.script.task)
        dialogue.said((await self.runner.call(call.arguments)).output)
        return "it returned"


class NoTeam(Team):
    """Hands the model's code straight to a bare executor, which may still keep records."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    async def converse(self, dialogue: Dialogue) -> str:
        dialogue.offered()
        for language, code in dialogue.offers[0]:
            began = monotonic()
            execution = await self._sandbox.execute(code, language)
            dialogue.executed(execution.exit_code, str(execution.output), monotonic() - began)
        return "the code was run"
