"""AutoGen's tools and workbenches."""

from collections.abc import Sequence
from typing import Any

from sandgrade.backends import Execution
from sandgrade.launcher.autogen_clients import tool_of
from sandgrade.llm.tools import Tool
from sandgrade.service.frameworks import FoundTool, Toolbox, ToolFailed
from sandgrade.service.frameworks.autogen_core.executors import with_token


def is_tool(value: object) -> bool:
    return hasattr(type(value), "run_json") and hasattr(type(value), "schema")


def is_workbench(value: object) -> bool:
    """The tools of a static one are found by the walk."""
    kinds = type(value).__mro__
    is_static = type(value).__name__.startswith("Static") and type(value).__module__.startswith("autogen_core")
    return not is_static and any(each.__name__ == "Workbench" and "autogen" in each.__module__ for each in kinds)


class AutoGenTool(FoundTool):
    def __init__(self, tool: Any) -> None:
        self._tool = tool
        self.body = getattr(tool, "_func", tool)
        kind = type(tool).__name__ if type(tool).__module__.startswith("autogen") else None
        self.delegates = kind in ("AgentTool", "TeamTool") or getattr(self.body, "__name__", "") == "_handoff_tool"
        self.transparent = kind == "PythonCodeExecutionTool"

    @property
    def facts(self) -> Tool:  # type: ignore[override]
        return tool_of(self._tool)

    async def call(self, arguments: dict[str, Any]) -> Execution:
        self._tool.args_type().model_validate(arguments)
        try:
            result = await with_token(lambda token: self._tool.run_json(arguments, token))
        except Exception as error:
            raise ToolFailed from error
        return Execution(int(getattr(result, "success", True) is False), self._tool.return_value_as_string(result))


class Workbench(Toolbox):
    def __init__(self, workbench: Any) -> None:
        self._workbench = workbench
        self._starts_itself = getattr(workbench, "_actor", True) is None

    async def tools(self) -> Sequence[FoundTool]:
        return [BenchTool(self._workbench, tool_of(schema)) for schema in await self._workbench.list_tools()]

    async def close(self) -> None:
        if self._starts_itself:
            await self._workbench.stop()


class BenchTool(FoundTool):
    def __init__(self, workbench: Any, facts: Tool) -> None:
        self._workbench = workbench
        self.facts = facts

    async def call(self, arguments: dict[str, Any]) -> Execution:
        self.facts.require_fit(arguments)
        result = await with_token(lambda token: self._workbench.call_tool(self.facts.name, arguments, token))
        return Execution(int(result.is_error), result.to_text())
