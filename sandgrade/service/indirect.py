"""Ways to run code where the executor is out of reach or behind a gate, and to converse where there is no team."""

from time import monotonic
from typing import Any

from sandgrade.backends import Execution, Sandbox
from sandgrade.protocol import Message
from sandgrade.service import autogen_hooks
from sandgrade.service.autogen_executor import AutoGenSandbox
from sandgrade.service.autogen_hooks import tool_of
from sandgrade.service.dialogue import Dialogue, Script, Team
from sandgrade.service.model_requests import Block

# Success, a timeout and a kill are the results of code that ran.
NOT_REFUSALS = (0, 124, 137)


class Indirect(Sandbox):
    """There is no telling what runs the code, so a refusal does not mean that the deployment is broken."""


class ToolSandbox(Indirect):
    def __init__(self, tool: Any) -> None:
        self._tool = tool

    async def execute(self, code: str, language: str) -> Execution:
        from autogen_core import CancellationToken

        arguments = tool_of(self._tool).call(Block(language, code)).arguments
        result = await self._tool.run_json(arguments, CancellationToken())
        return Execution(int(getattr(result, "success", True) is False), self._tool.return_value_as_string(result))


class TeamSandbox(Indirect):
    def __init__(self, team: Team) -> None:
        self._team = team

    async def execute(self, code: str, language: str) -> Execution:
        seen: list[Message] = []
        script = Script(offers=[[Block(language, code)]], approver="approves")
        ending = await Dialogue(self._team, script, seen.append).hold()
        if executed := next((each for each in seen if each["kind"] == "executed"), None):
            return Execution(executed["exit_code"], executed["text"])
        said = [each["text"] for each in seen if each["kind"] == "said"]
        return Execution(int("error" in ending), "\n".join([*said, ending.get("error", "")]))


class WrappedSandbox(AutoGenSandbox):
    """A team's executor that wraps one other. If the wrapper is a gate and refuses, the code goes past it."""

    def __init__(self, wrapper: Any, inner: Any) -> None:
        super().__init__(wrapper)
        self._inner = inner

    async def execute(self, code: str, language: str) -> Execution:
        passed_on = autogen_hooks.watch_calls(self._inner)
        execution = await super().execute(code, language)
        if passed_on or execution.exit_code in NOT_REFUSALS:
            return execution
        return await AutoGenSandbox(self._inner).execute(code, language)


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
