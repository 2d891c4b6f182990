"""Agent Framework's tools: functions, MCP servers, and all that runs on a provider's servers."""

import copy
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import cached_property
from typing import Any

from sandgrade.backends import Execution
from sandgrade.llm.tools import Tool
from sandgrade.service.frameworks import Adapted, FoundTool, Toolbox, ToolFailed
from sandgrade.service.frameworks._offers import first_offer, later_offers
from sandgrade.service.frameworks._shared import OutOfReach
from sandgrade.service.frameworks.agent_framework.members import is_a, offers_of

# By the start of the `type` that each provider gives them.
HOSTED = {
    ("code_interpreter", "code_execution", "shell", "bash"): "it runs code on the servers of the model's provider",
    ("mcp",): "the model's provider calls its tools",
    ("computer",): "the scripted model cannot use a screen",
}
OWN_LOOP = "its loop and its tools are in another program or service, where the model cannot be replaced"


def adapt(found: Any) -> Adapted | None:
    if is_a(found, "FunctionTool"):
        return FunctionTool(found)
    if is_a(found, "MCPTool"):
        return Tools([found])
    if _has_its_own_loop(found):
        return OutOfReach(OWN_LOOP)
    if not ((offer := first_offer(found)) and is_a(offer.agent, "RawAgent")):
        return None
    if found is offer.agent.default_options:
        shared = [each.tool for each in later_offers(offers_of(offer.agent))]
        return Tools(shared, only_code=True) if shared else None
    kind = _hosted_kind(found)
    return next((OutOfReach(f"{kind}: {why}") for kinds, why in HOSTED.items() if kind.startswith(kinds)), None)


def facts_of(tool: Any) -> Tool:
    return Tool(tool.name, tool.description or "", tool.parameters())


def _has_its_own_loop(agent: object) -> bool:
    """Such as Claude's, GitHub Copilot's, or one behind A2A."""
    is_a_providers = type(agent).__module__.startswith("agent_framework_") and is_a(agent, "BaseAgent")
    return is_a_providers and (not is_a(agent, "RawAgent") or is_a(agent, "RawFoundryAgent", "FoundryAgent"))


def _hosted_kind(tool: Any) -> str:
    fields = tool if hasattr(tool, "get") else getattr(tool, "__dict__", {})
    return "code_execution" if fields.get("code_execution") is not None else str(fields.get("type"))


class FunctionTool(FoundTool):
    def __init__(self, tool: Any) -> None:
        self._tool = tool
        self.body = tool.func
        self.delegates = getattr(tool.func, "__name__", "") == "_agent_wrapper"
        # Only a run has the session and the arguments of a context. A tool with no body is the application's to run.
        self.needs_the_team = bool(tool._context_parameter_name) or tool.declaration_only
        self.transparent = getattr(tool.func, "__module__", "").startswith("agent_framework_tools.shell")

    @cached_property
    def facts(self) -> Tool:  # type: ignore[override]
        return facts_of(self._tool)

    async def call(self, arguments: dict[str, Any]) -> Execution:
        self.facts.require_fit(arguments)
        tool = copy.copy(self._tool)
        tool.max_invocations = tool.max_invocation_exceptions = None
        tool.invocation_count = 0
        try:
            contents = await tool.invoke(arguments=arguments)
        except Exception as error:
            if not tool.invocation_count or self.needs_the_team:
                raise
            raise ToolFailed from error
        return Execution(0, "\n".join(map(_text_of, contents)) if isinstance(contents, list) else str(contents))


def _text_of(content: Any) -> str:
    return str(getattr(content, "text", None) or getattr(content, "error_details", None) or content)


class Tools(Toolbox):
    """Those of a server, or the code tools that an agent shares with a nearer one."""

    def __init__(self, held: Sequence[Any], only_code: bool = False) -> None:
        self._held, self._only_code, self._stack = held, only_code, AsyncExitStack()

    async def tools(self) -> Sequence[FoundTool]:
        found = [FunctionTool(each) for each in self._held if is_a(each, "FunctionTool")]
        for server in (each for each in self._held if is_a(each, "MCPTool")):
            if not server.is_connected:
                await self._stack.enter_async_context(server)
            found += map(FunctionTool, server.functions)
        return [tool for tool in found if tool.facts.code_parameter or not self._only_code]

    async def close(self) -> None:
        await self._stack.aclose()
