"""The SDK's tools: functions, free text, shells, and those that run on OpenAI's servers."""

import asyncio
import json
from functools import cache, cached_property
from typing import Any
from uuid import uuid4

import agents
from agents.tool_context import ToolContext
from openai.types.responses.response_output_item import LocalShellCall

from sandgrade.backends import TIMED_OUT, Execution
from sandgrade.llm.apis.responses import SHELLS
from sandgrade.llm.schemas import FREE_TEXT
from sandgrade.llm.tools import Tool
from sandgrade.service.frameworks import Adapted, FoundTool, ToolFailed
from sandgrade.service.frameworks._runs import FOUND_RUN, option_of
from sandgrade.service.frameworks._shared import OutOfReach, classes_of, result_of
from sandgrade.service.hooks import heard_approver

is_a = classes_of("agents.")
OUT_OF_REACH = {
    "CodeInterpreterTool": "it runs code on OpenAI's servers",
    "ShellTool": "it runs code on OpenAI's servers",
    "HostedMCPTool": "OpenAI's servers call its tools",
    "ComputerTool": "the scripted model cannot use a screen",
    "ApplyPatchTool": "the scripted model writes no patches",
}


def adapt(found: Any) -> Adapted | None:
    if is_a(found, "FunctionTool", "CustomTool"):
        return FunctionTool(found)
    if is_a(found, "ShellTool", "LocalShellTool") and found.executor:
        return ShellTool(found)
    return next((OutOfReach(why) for kind, why in OUT_OF_REACH.items() if is_a(found, kind)), None)


class FunctionTool(FoundTool):
    def __init__(self, tool: Any) -> None:
        self._tool, self._run = tool, FOUND_RUN.get()
        self._schema = getattr(tool, "params_json_schema", FREE_TEXT)
        self.body = getattr(tool, "__wrapped__", tool.on_invoke_tool)
        self.delegates = getattr(tool, "_is_agent_tool", False)
        self.needs_the_team = self.takes_context and not self._run

    @cached_property
    def facts(self) -> Tool:  # type: ignore[override]
        return Tool(self._tool.name, self._tool.description, self._schema)

    @property
    def takes_context(self) -> bool:
        hints = getattr(self.body, "__annotations__", {}).values()
        return self.body is not self._tool.on_invoke_tool and any("Context" in str(hint) for hint in hints)

    async def call(self, arguments: dict[str, Any]) -> Execution:
        self.facts.require_fit(arguments)
        text = arguments["input"] if self._schema is FREE_TEXT else json.dumps(arguments)
        given = option_of(self._run, "context")
        context = ToolContext(given, tool_name=self._tool.name, tool_call_id=uuid4().hex, tool_arguments=text)
        # The outer function turns every error into a sentence for the model.
        invoke = getattr(self._tool.on_invoke_tool, "_invoke_tool_impl", self._tool.on_invoke_tool)
        try:
            result = await asyncio.wait_for(
                result_of(invoke, context, text), getattr(self._tool, "timeout_seconds", None)
            )
        except asyncio.TimeoutError:
            return TIMED_OUT
        except Exception as error:
            if isinstance(error, agents.ModelBehaviorError) or (self.takes_context and given is None):
                raise
            raise ToolFailed from error
        return Execution(0, str(result))


class ShellTool(FoundTool):
    def __init__(self, tool: Any) -> None:
        self._tool, self._run = tool, FOUND_RUN.get()
        self.facts = SHELLS["local_shell" if is_a(tool, "LocalShellTool") else "shell"]
        self.body = tool.executor

    async def call(self, arguments: dict[str, Any]) -> Execution:
        context, id = agents.RunContextWrapper(option_of(self._run, "context")), uuid4().hex
        if self.facts.name == "shell":
            request = agents.ShellCommandRequest(
                context, agents.ShellCallData(id, agents.ShellActionRequest(**arguments))
            )
        else:
            call = LocalShellCall.construct(id=id, call_id=id, action={"type": "exec", "env": {}, **arguments})
            request = agents.LocalShellCommandRequest(context, call)
        try:
            result = await result_of(self._tool.executor, request)
        except Exception as error:
            raise ToolFailed from error
        if not isinstance(outputs := getattr(result, "output", None), list):
            return Execution(0, str(result))
        codes = [TIMED_OUT.exit_code if each.status == "timeout" else each.exit_code for each in outputs]
        text = "".join(each.stdout + each.stderr for each in outputs)
        return Execution(next(filter(None, codes), 0), text[: result.max_output_length])


@cache
def listen_to_approvers() -> None:
    def heard(tool: Any) -> Any:
        async def approver(*arguments: Any) -> Any:
            return await result_of(own, *arguments)

        own = vars(tool).get("on_approval")
        return own and heard_approver(approver, lambda: {"approve": True}, _decision)

    for cls in filter(None, (getattr(agents, name, None) for name in ("ShellTool", "CustomTool"))):
        cls.on_approval = property(heard, lambda tool, approver: vars(tool).update(on_approval=approver))


def _decision(answer: Any) -> tuple[bool, str]:
    answer = answer if isinstance(answer, dict) else {}
    return answer.get("approve") is True, str(answer.get("reason") or "")
