"""The sub-agents through which the model reaches a tool. A gate is an agent's and not a tool's, so each way counts."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from sandgrade.llm.scripted import THERE
from sandgrade.service.frameworks import FoundTool, Toolbox, is_leaf
from sandgrade.service.frameworks.langchain_core import tools
from sandgrade.service.frameworks.langchain_core.kinds import is_a
from sandgrade.service.walking import walk

FIRST_HOLDERS: ContextVar[dict[int, object]] = ContextVar("first holders")
"""The nearest node that holds each tool. Each session is opened in a task of its own."""


class SharedTools(Toolbox):
    """The code tools of a node that a nearer agent has too. The walk meets each of them only once."""

    def __init__(self, shared: Sequence[FoundTool]) -> None:
        self._shared = shared

    async def tools(self) -> Sequence[FoundTool]:
        return self._shared


def adapt(node: Any) -> Toolbox | None:
    if not is_a(node, "ToolNode"):
        return None
    FIRST_HOLDERS.set(holders := FIRST_HOLDERS.get({}))
    again = [
        tools.adapt(each) for each in node.tools_by_name.values() if holders.setdefault(id(each), node) is not node
    ]
    shared = [tool for tool in again if tool and tool.facts.code_parameter]
    return SharedTools(shared) if shared else None


def route(inside: Sequence[Any], goal: object) -> list[str]:
    ways = [(graph, list[str]()) for graph in inside if is_a(graph, "Pregel")][:1]
    seen = {id(graph) for graph, _ in ways}
    for graph, steps in ways:
        for step, reached in _links_of(graph):
            if reached is goal:
                return [*steps, THERE]
            if is_a(reached, "Pregel") and id(reached) not in seen:
                seen.add(id(reached))
                ways.append((reached, [*steps, step or (reached.config or {}).get("run_name") or reached.name]))
    return []


def _links_of(graph: Any) -> Iterator[tuple[str | None, Any]]:
    """What its nodes and tools lead to, each with the step that it takes, unless the model chooses that by name."""
    for name, node in graph.nodes.items():
        yield from ((name, each) for each in (node.bound, *node.subgraphs))
        for tool in node.bound.tools_by_name.values() if is_a(node.bound, "ToolNode") else ():
            within = walk(tool, lambda each: is_a(each, "Pregel") or is_leaf(each))
            if tools.LangChainTool(tool).delegates:
                yield from ((None, each) for each in within if is_a(each, "Pregel"))
            else:
                yield from ((tool.name, each) for each in within)
