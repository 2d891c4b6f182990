"""What an agent offers its model, through all the toolsets that combine, wrap and rename others."""

from collections.abc import Callable, Iterator
from typing import Any

from sandgrade.llm.tools import Tool
from sandgrade.service.frameworks._offers import Offered
from sandgrade.service.frameworks._shared import classes_of

is_a = classes_of("pydantic_ai")


def is_agent(found: object) -> bool:
    return is_a(found, "Agent") and type(found).__name__ != "WrapperAgent"


def facts_of(definition: Any, name: str = "") -> Tool:
    return Tool(name or definition.name, definition.description or "", definition.parameters_json_schema)


def offers_of(agent: Any, more: Any = None) -> list[Offered]:
    """A toolset that has to be asked for its tools stands for them. Its `toolset` is the outermost one round it."""
    return [
        Offered(agent, name, tool, toolset)
        for outer in (*agent.toolsets, *(more or ()))
        for name, tool, toolset in _within(outer, str)
    ]


def _within(toolset: Any, named: Callable[[str], str], outer: Any = None) -> Iterator[tuple[str, Any, Any]]:
    if is_a(toolset, "FunctionToolset"):
        yield "", toolset, toolset
        yield from ((named(name), tool, toolset) for name, tool in toolset.tools.items())
    elif is_a(toolset, "CombinedToolset"):
        yield from (each for inner in toolset.toolsets for each in _within(inner, named, outer))
    elif is_a(toolset, "WrapperToolset"):
        yield from _within(toolset.wrapped, lambda name: named(_outer_name(toolset, name)), outer or toolset)
    else:
        yield "", toolset, outer or toolset


def _outer_name(wrapper: Any, name: str) -> str:
    if is_a(wrapper, "PrefixedToolset"):
        return f"{wrapper.prefix}_{name}"
    renamed = wrapper.name_map.items() if is_a(wrapper, "RenamedToolset") else ()
    return next((new for new, old in renamed if old == name), name)


def links_of(agent: Any) -> Iterator[tuple[str, object]]:
    """Methods of one object all lead to what it holds, so those that take a task come first."""
    offers = [each for each in offers_of(agent) if is_a(each.tool, "Tool")]
    for each in sorted(offers, key=lambda each: not facts_of(each.tool.tool_def).takes_a_task):
        if is_a(each.toolset, "SubAgentToolset"):
            yield from each.toolset._agents.items()
        yield each.name, each.tool
