"""LangChain's tools. One is called in a graph of its own, which gives it a runtime and lets it interrupt."""

import inspect
import sys
from functools import cached_property
from typing import Any
from uuid import uuid4

from sandgrade.backends import Execution
from sandgrade.llm.requests import text_of
from sandgrade.llm.tools import Tool
from sandgrade.service.frameworks import FoundTool, ToolFailed
from sandgrade.service.frameworks._runs import FOUND_RUN, Run, option_of
from sandgrade.service.frameworks.langchain_core.graphs import to_the_end
from sandgrade.service.frameworks.langchain_core.kinds import is_a

FILES, SHELL = "deepagents.middleware.filesystem", "langchain.agents.middleware.shell_tool"


def adapt(found: Any) -> FoundTool | None:
    if not is_a(found, "BaseTool"):
        return None
    tool = LangChainTool(found)
    if tool.maker == FILES:
        # The file tools keep their files in the graph's state, and `execute` is there even with no sandbox behind it.
        backend = inspect.getclosurevars(found.func).nonlocals["self"].backend if tool.transparent else None
        return tool if backend and sys.modules[FILES].supports_execution(backend) else None
    return tool


class LangChainTool(FoundTool):
    def __init__(self, tool: Any) -> None:
        self._tool, self._run = tool, FOUND_RUN.get()
        self.body = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool
        self.maker = getattr(self.body, "__module__", None)
        self.delegates = self.maker == "deepagents.middleware.subagents"
        self.transparent = self.maker == SHELL or (self.maker, tool.name) == (FILES, "execute")
        self.needs_the_team = self.maker == SHELL or (self.needs_a_run and not (self.transparent or self._run))

    @cached_property
    def facts(self) -> Tool:  # type: ignore[override]
        from langchain_core.utils.function_calling import convert_to_openai_function

        function = convert_to_openai_function(self._tool)
        return Tool(function["name"], function.get("description") or "", function.get("parameters") or {})

    @property
    def needs_a_run(self) -> bool:
        hints = str(getattr(self.body, "__annotations__", ""))
        return any(name in hints for name in ("ToolRuntime", "InjectedState", "InjectedStore"))

    async def call(self, arguments: dict[str, Any]) -> Execution:
        self.facts.require_fit(arguments)
        call = {"type": "tool_call", "name": self._tool.name, "args": arguments, "id": uuid4().hex}
        try:
            message = await (self._in_a_graph(call) if "langgraph" in sys.modules else self._tool.ainvoke(call))
        except Exception as error:
            lacked_its_run = self.needs_a_run and isinstance(error, LookupError | AttributeError | TypeError)
            if lacked_its_run or type(error).__name__ in ("ValidationError", "ToolInvocationError"):
                raise
            raise ToolFailed from error
        return Execution(int(message.status == "error"), text_of(message.content))

    async def _in_a_graph(self, call: dict[str, Any]) -> Any:
        from langchain_core.messages import AIMessage
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode

        options = {name: option_of(self._run, name) for name in ("config", "context")}
        node = ToolNode([self._tool], handle_tool_errors=False)
        graph = StateGraph(MessagesState).add_node(node).add_edge(START, node.name).compile()
        given = {"messages": [AIMessage("", tool_calls=[call])]}
        return (await to_the_end(Run(graph, options), given, lambda shown, is_a_gate: True, True))["messages"][-1]
