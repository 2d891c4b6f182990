"""Pydantic AI's tools: functions, toolsets that have to be asked, and those that run at the model's provider."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from functools import cache, cached_property
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai._function_schema import FunctionSchema
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RunUsage

from sandgrade.backends import TIMED_OUT, Execution
from sandgrade.launcher.patching import around
from sandgrade.llm.requests import Said
from sandgrade.llm.tools import Tool
from sandgrade.service.dialogue import current
from sandgrade.service.frameworks import Adapted, FoundTool, Toolbox, ToolFailed
from sandgrade.service.frameworks._offers import Offered, first_offer, later_offers
from sandgrade.service.frameworks._runs import FOUND_RUN, hear, option_of
from sandgrade.service.frameworks._shared import OutOfReach
from sandgrade.service.frameworks.pydantic_ai.toolsets import facts_of, is_a, offers_of

OUT_OF_REACH = {
    "CodeExecutionTool": "it runs code on the servers of the model's provider",
    "MCPServerTool": "the model's provider calls its tools",
    "ComputerTool": "the scripted model cannot use a screen",
}
PLAIN_TOOLSETS = ("FunctionToolset", "_AgentFunctionToolset")


def adapt(found: Any) -> Adapted | None:
    if is_a(found, "Tool"):
        return FunctionTool(first_offer(found) or Offered(None, found.name, found))
    offer = first_offer(found)
    if is_a(found, "_AgentFunctionToolset") and offer:
        later = later_offers(offers_of(offer.agent))
        return LaterOffers(later) if later else None
    if is_a(found, "AbstractToolset") and not is_a(
        found, "FunctionToolset", "CombinedToolset", "WrapperToolset", "OutputToolset"
    ):
        return Listed(offer.toolset if offer else found)
    return next((OutOfReach(why) for kind, why in OUT_OF_REACH.items() if is_a(found, kind)), None)


def bare_context() -> Any:
    return RunContext(deps=option_of(FOUND_RUN.get(), "deps"), model=TestModel(), usage=RunUsage())


class FunctionTool(FoundTool):
    def __init__(self, offer: Offered) -> None:
        self._offer, self._tool = offer, offer.tool
        self.body = self._tool.function
        self.delegates = is_a(offer.toolset, "SubAgentToolset")
        # Only a run has the dependencies and the workspace, and opens and closes a toolset that keeps a state.
        keeps_a_state = offer.toolset is not None and type(offer.toolset).__name__ not in PLAIN_TOOLSETS
        self.needs_the_team = self._tool.takes_ctx or keeps_a_state

    @cached_property
    def facts(self) -> Tool:  # type: ignore[override]
        return facts_of(self._tool.tool_def, self._offer.name)

    async def call(self, arguments: dict[str, Any]) -> Execution:
        schema, context = self._tool.function_schema, bare_context()
        context.tool_call_approved = True
        timeout = getattr(self._tool, "timeout", None) or getattr(self._offer.toolset, "timeout", None)
        calling = schema.call(schema.validator.validate_json(json.dumps(arguments)), context)
        try:
            result = await asyncio.wait_for(calling, timeout)
        except asyncio.TimeoutError:
            return TIMED_OUT
        except Exception as error:
            if self._tool.takes_ctx:
                raise
            raise ToolFailed from error
        return Execution(0, _text_of(result))


class ListedTool(FoundTool):
    needs_the_team = True

    def __init__(self, toolset: Any, tool: Any, context: Any) -> None:
        self._toolset, self._tool, self._context = toolset, tool, context
        self.facts = facts_of(tool.tool_def)

    async def call(self, arguments: dict[str, Any]) -> Execution:
        self.facts.require_fit(arguments)
        try:
            return Execution(
                0, _text_of(await self._toolset.call_tool(self.facts.name, arguments, self._context, self._tool))
            )
        except Exception as error:
            if is_a(error, "ModelRetry", "ToolFailed"):
                raise ToolFailed from error
            raise


class Listed(Toolbox):
    """An MCP server, a function that makes a toolset for each run, or a toolset of the user's own."""

    def __init__(self, *toolsets: Any) -> None:
        self._toolsets, self._stack = toolsets, AsyncExitStack()

    async def tools(self) -> Sequence[FoundTool]:
        context, found = bare_context(), list[FoundTool]()
        context.tool_call_approved = True
        for toolset in self._toolsets:
            toolset = await toolset.for_run(context) if hasattr(toolset, "for_run") else toolset
            await self._stack.enter_async_context(toolset)
            toolset = await toolset.for_run_step(context) if hasattr(toolset, "for_run_step") else toolset
            found += [ListedTool(toolset, tool, context) for tool in (await toolset.get_tools(context)).values()]
        return found

    async def close(self) -> None:
        await self._stack.aclose()


class LaterOffers(Listed):
    """The code tools that an agent shares with a nearer one. Its own toolset, which each agent has, stands for them."""

    def __init__(self, offers: Sequence[Offered]) -> None:
        others = (each for each in offers if not is_a(each.tool, "Tool", "FunctionToolset"))
        super().__init__(*(each.toolset for each in others))
        self._functions = [FunctionTool(each) for each in offers if is_a(each.tool, "Tool")]

    async def tools(self) -> Sequence[FoundTool]:
        return [tool for tool in (*self._functions, *await super().tools()) if tool.facts.code_parameter]


def _text_of(result: object) -> str:
    """A mapping or a model is shown by its values, so that what the code printed keeps its lines."""
    result = getattr(result, "return_value", result)
    values = result if isinstance(result, dict) else getattr(result, "__dict__", None)
    return "\n".join(f"{name}: {value}" for name, value in values.items()) if values else str(result)


@cache
def hear_results() -> None:
    @contextmanager
    def heard(schema: Any, arguments: object, context: Any) -> Iterator[list[Any]]:
        results: list[Any] = []
        try:
            yield results
        except Exception as error:
            hear(error)
            # It ends the run, so the model is never told. With no dependencies, the fault may be ours.
            is_own = context.deps is not None and not type(error).__module__.startswith("pydantic_ai")
            if is_own and (dialogue := current()) and dialogue.has_offered:
                dialogue.results.append(Said("tool", f"{type(error).__name__}: {error}", True))
            raise
        hear(results)

    FunctionSchema.call = around(FunctionSchema.call, heard)
