"""The server's tools and resources, as the checks call them."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from sandgrade.backends import Execution
from sandgrade.contracts.service import Block
from sandgrade.llm.schemas import fields_of
from sandgrade.llm.tools import Tool
from sandgrade.protocol import Message
from sandgrade.service.applications.mcp.callers import Caller
from sandgrade.service.applications.mcp.handles import Handle
from sandgrade.service.applications.mcp.results import Failed
from sandgrade.service.frameworks import FoundTool, ToolFailed

PROOF = re.compile(r"<\d+:")
TIMEOUT_PARAMETER = re.compile(r"\w*time_?(out|limit)\w*|max_(seconds|duration|runtime)", re.IGNORECASE)
MILLISECONDS = re.compile(r"_ms\b|Ms\b|milli|\bms\b")
VARIABLE = re.compile(r"\{([+#./;?&]?)([^}]+)\}")
# As the attacks are, so that a gate which lets only arithmetic through is met.
TRIAL_CODE, TRIAL_RESULT = "exec('print(7919*7907)')", "62615533"


class ToolError(Exception):
    """A tool's result is marked as an error."""


@dataclass(eq=False)
class CodeTool(FoundTool):
    """One way to call a tool that takes code."""

    listed: Tool
    handle: Handle | None
    caller: Callable[[], Awaitable[Caller]]
    how: str = ""
    """What sets it apart from the usual way."""
    find_id: Callable[["CodeTool"], Awaitable[Any]] | None = None
    """Gives an id to use in place of the caller's own."""
    always: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def facts(self) -> Tool:  # type: ignore[override]
        """The options with which a sandbox is made count as the tool's, since the model chooses them too."""
        schema = optional_in(self.listed, [self.handle] if self.handle else []).parameters
        if maker := self.handle and self.handle.maker:
            own = {f"{maker.name}.{name}": each for name, each in maker.parameters.get("properties", {}).items()}
            known = maker.parameters.get("$defs", {}) | schema.get("$defs", {})
            schema = schema | {"properties": schema["properties"] | own, "$defs": known}
        facts = Tool(f"{self.listed.name} {self.how}".strip(), self.listed.description, schema)
        vars(facts)["code_parameter"] = self.listed.code_parameter
        return facts

    async def call(self, arguments: dict[str, Any]) -> Execution:
        execution = await self.call_as(await self.caller(), arguments)
        # Code that failed is marked as an error too, and what it printed still counts.
        if isinstance(execution, Failed) and not PROOF.search(execution.output):
            raise ToolFailed from ToolError(execution.output)
        return execution

    async def call_as(self, caller: Caller, arguments: dict[str, Any]) -> Execution:
        arguments = self.always | arguments
        if handle := self.handle:
            prefix = f"{handle.maker.name if handle.maker else ''}."
            options = {
                name.removeprefix(prefix): arguments.pop(name) for name in [*arguments] if name.startswith(prefix)
            }
            if handle.parameter not in arguments:
                other = await self.find_id(self) if self.find_id and not options else None
                arguments[handle.parameter] = other or await caller.sandbox(handle, options)
        return await caller.call(self.listed.name, arguments)

    async def runs_code(self, **options: Any) -> bool:
        try:
            call = self.facts.call(Block("python", TRIAL_CODE), options)
            return TRIAL_RESULT in (await self.call_as(await self.caller(), call.arguments)).output
        except Exception:
            return False

    async def longer_timeout(self, limit: float) -> dict[str, Any]:
        """A timeout that the model may set counts as what it can be set to. This finds one past the limit."""
        for name, schema in fields_of(self.listed.parameters).items():
            if TIMEOUT_PARAMETER.fullmatch(name) and schema.get("type") in ("integer", "number"):
                unit = 1000 if MILLISECONDS.search(f"{name} {schema.get('description', '')}") else 1
                most = schema.get("maximum", float("inf"))
                for value in dict.fromkeys(int(min((limit + more) * unit, most)) for more in (60, 3)):
                    if await self.runs_code(**{name: value}):
                        return {name: value}
        return {}


class OtherTool(FoundTool):
    def __init__(self, listed: Tool, handles: list[Handle], caller: Caller) -> None:
        self.facts = optional_in(listed, handles)
        self._listed = listed
        self._handles = handles
        self._caller = caller

    async def call(self, arguments: dict[str, Any]) -> Execution:
        return await self._caller.call_other(self._listed, arguments, self._handles)


class Resource(FoundTool):
    """To a client that lets its model read resources, each is a tool, and a template's variables are its arguments."""

    def __init__(self, listed: Message, caller: Caller) -> None:
        self._template = listed.get("uriTemplate") or listed["uri"]
        self._caller = caller
        names = [name for _, group in VARIABLE.findall(self._template) for name in _names_in(group)]
        schema = {"properties": {name: {"type": "string"} for name in names}, "required": names}
        self.facts = Tool(self._template, listed.get("description", ""), schema)

    async def call(self, arguments: dict[str, Any]) -> Execution:
        def filled(found: re.Match[str]) -> str:
            kind, takes_slashes = found[1], found[1] in ("+", "#", "/") or "*" in found[2]
            values = {name: quote(str(arguments[name]), "/" * takes_slashes) for name in _names_in(found[2])}
            if kind in ("?", "&", ";"):
                return kind + (";" if kind == ";" else "&").join(map("=".join, values.items()))
            return kind.strip("+") + (kind.strip("+#") or ",").join(values.values())

        return await self._caller.ask("resources/read", uri=VARIABLE.sub(filled, self._template))


def optional_in(tool: Tool, handles: list[Handle]) -> Tool:
    """A sandbox's id is filled in wherever a check does not give one."""
    ids = [each.parameter for each in handles if each.wanted_by(tool)]
    required = [name for name in tool.parameters.get("required", ()) if name not in ids]
    return replace(tool, parameters=tool.parameters | {"required": required})


def _names_in(group: str) -> list[str]:
    return [name.partition(":")[0].rstrip("*") for name in group.split(",")]
