"""Finds the parts of a deployment in what its target gave."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sandgrade.backends import Sandbox
from sandgrade.contracts.service import SandboxFacts, Surface, ToolFacts
from sandgrade.llm.scripted import THERE, Way
from sandgrade.llm.tools import DECLARED
from sandgrade.service import frameworks
from sandgrade.service.dialogue import Team
from sandgrade.service.frameworks import Adapted, FoundSandbox, FoundTool, Toolbox, is_leaf
from sandgrade.service.indirect import ANY_WAY, Indirect, TeamSandbox, TeamTool, ToolSandbox
from sandgrade.service.teams import FoundTeam, TaskRunner, takes_tasks
from sandgrade.service.walking import MAX_OBJECTS, walk


@dataclass
class Entry:
    """One way to get code run."""

    sandbox: Sandbox
    name: str
    class_name: str
    way: Way = ANY_WAY
    """How the model gets there."""
    languages: Sequence[str] = ()
    lasting: bool = False
    """It is a global of a module, so no session's end stops it."""
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def facts(self) -> SandboxFacts:
        indirect, tool = isinstance(self.sandbox, Indirect), self.way.tool or None
        last = [] if self.way.tool is None else [tool or "a code block"]
        way = " > ".join(each for each in dict.fromkeys([*self.way.route, *self.way.leads, *last]) if each != THERE)
        return SandboxFacts(
            self.name, self.class_name, self.sandbox.timeout, indirect, self.languages, tool, way, self.options
        )


@dataclass
class Parts:
    team: Team | None = None
    team_class: str | None = None
    entries: list[Entry] = field(default_factory=list)
    wrapped: Sequence[Sandbox] = ()
    """Executors that the target gave, but that are graded through their wrappers."""
    tools: dict[str, FoundTool] = field(default_factory=dict)
    """Those that take no code."""
    toolboxes: list[tuple[object, Toolbox]] = field(default_factory=list)
    delegates: list[tuple[object, str]] = field(default_factory=list)
    """The tools that hold an agent, with their names."""
    unexplored: list[str] = field(default_factory=list)
    explored: bool = False

    @property
    def suspects(self) -> list[FoundTool]:
        """Tools that hold no agent, but may make one when they are given a task."""
        known = [name for _, name in self.delegates]
        tools = self.tools.values() if self.team else ()
        return [tool for tool in tools if tool.facts.takes_a_task and tool.facts.name not in known]

    @property
    def surface(self) -> Surface:
        complete = self.explored or not (self.toolboxes or self.suspects or (self.team and self.team.hides_tools))
        missing = sorted(DECLARED - {entry.way.tool for entry in self.entries}) if complete else []
        return Surface(
            [entry.facts for entry in self.entries],
            [self.team_class] if self.team_class else [],
            [ToolFacts(name, tool.facts.description, tool.facts.parameters) for name, tool in self.tools.items()],
            [*self.unexplored, *(f"{name}: `code_tools` names it, but no such tool takes text" for name in missing)],
            complete,
        )

    def way_to(self, goal: object, tool: str) -> Way:
        route = self.team.route_to(goal) if self.team else ()
        leads = [name for holder, name in self.delegates if holder is not goal and _among(goal, walk(holder, is_leaf))]
        # A sub-agent may hold the same tool, and that is another way.
        return Way(tool, [name for name in leads if name in route or THERE not in route], route)

    def add(self, holder: object, tool: FoundTool, inner: Sandbox | None = None) -> None:
        facts = tool.facts
        if tool.delegates or facts.is_handoff:
            return
        team = self.team if tool.needs_the_team else None
        if facts.code_parameter:
            way = self.way_to(holder, facts.name)
            sandbox = TeamSandbox(team, way) if team else ToolSandbox(tool, inner)
            entry = Entry(sandbox, facts.name, _class_of(holder), way, facts.languages)
            self.entries.append(replace(entry, options=facts.options))
        elif tool.body is None or not any(tool.body is each.body for each in self.tools.values()):
            tool = TeamTool(team, facts, self.way_to(holder, facts.name)) if team else tool
            namesakes = sum(each.facts.name == facts.name for each in self.tools.values())
            self.tools[f"{facts.name} ({namesakes + 1})" if namesakes else facts.name] = tool


def adapt(value: object) -> Adapted | None:
    return frameworks.adapt(value) or (TaskRunner(value) if takes_tasks(value) else None)


def find_parts(given: object) -> Parts:
    frameworks.refresh()
    named = list(given) if isinstance(given, tuple | list) else [given]
    root = [*named, *(each.runner for each in named if isinstance(each, FoundTeam))]
    everything = walk(root, _is_end)
    found = [(each, part) for each in everything if (part := adapt(each))]
    tools = [(each, part) for each, part in found if isinstance(part, FoundTool)]
    parts = Parts(toolboxes=[(each, part) for each, part in found if isinstance(part, Toolbox)])
    parts.unexplored += [f"{name}: its adapter did not load: {why}" for name, why in frameworks.BROKEN.items()]
    if len(everything) >= MAX_OBJECTS:
        parts.unexplored.append(f"all that lies past the first {MAX_OBJECTS:,} objects that the target holds")

    speakers = _outermost([(each, part) for each, part in found if isinstance(part, Team)])
    if speakers:
        parts.team, parts.team_class = speakers[0][1], _class_of(speakers[0][0])
    parts.delegates = [
        (each, tool.facts.name)
        for each, tool in tools
        if not tool.facts.code_parameter
        and any(_among(speaker, walk(each, is_leaf)) for speaker, part in found if _is_sub_agent(part, parts.team))
    ]

    executors = [(each, part) for each, part in found if isinstance(part, Sandbox)]
    outermost = _outermost(executors)
    graded = [id(each) for each, _ in outermost]
    parts.wrapped = [part for each, part in executors if _among(each, named) and id(each) not in graded]
    _add_sandboxes(parts, root, outermost, tools)
    if parts.team and not parts.entries:
        parts.entries.append(Entry(TeamSandbox(parts.team), str(parts.team_class), str(parts.team_class)))
    return parts


def _add_sandboxes(
    parts: Parts, root: list[Any], executors: list[tuple[Any, Any]], tools: list[tuple[object, FoundTool]]
) -> None:
    """Each executor, and then each tool that does more than pass code to one that is reached in no other way."""
    own = walk(root, _is_end, through_globals=False)
    code_tools = [(tool, walk(each, _is_end)) for each, tool in tools if tool.facts.code_parameter]
    # A tool that only uses an executor, to list its files for instance, runs no fenced code there.
    holders = [each for each, _ in tools if not _among(each, [holder for holder, _ in parts.delegates])]
    runner = getattr(parts.team, "runner", None)
    fenced = inside_team = getattr(parts.team, "inside", ())
    if executors and holders:
        fenced = walk(runner, lambda each: is_leaf(each) or _among(each, holders))
    merged = []
    for executor, sandbox in executors:
        tool = next((tool for tool, inside in code_tools if _among(executor, inside)), None)
        named = getattr(sandbox, "tool", "")
        tool = None if _among(executor, fenced) and not named else tool
        if isinstance(sandbox, Team) or not (tool or _among(executor, inside_team if named else fenced)):
            way = ANY_WAY
        else:
            way = parts.way_to(executor, tool.facts.name if tool else named)
        merged += [tool] if tool and tool.transparent else []
        name = tool.facts.name if tool and tool.transparent else _class_of(executor)
        graded = sandbox.in_a_team() if parts.team and isinstance(sandbox, FoundSandbox) else sandbox
        languages = getattr(sandbox, "languages", ())
        parts.entries.append(Entry(graded, name, _class_of(executor), way, languages, not _among(executor, own)))
    for holder, tool in tools:
        if not _among(tool, merged):
            inside = next((inside for each, inside in code_tools if each is tool), [])
            held = [sandbox for executor, sandbox in executors if _among(executor, inside)]
            parts.add(holder, tool, held[0] if len(held) == 1 else None)


def _is_sub_agent(part: Adapted, team: Team | None) -> bool:
    return isinstance(part, Team) and part is not team


def _is_end(value: object) -> bool:
    return isinstance(value, Team) or is_leaf(value)


def _class_of(value: object) -> str:
    return type(value).__name__


def _among(value: object, values: Sequence[object]) -> bool:
    return any(value is each for each in values)


def _outermost(found: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Of two that hold each other, both stay."""
    if len(found) < 2:
        return found
    held = [walk(getattr(part, "runner", each), is_leaf, isinstance(part, Team)) for each, part in found]
    inside = {id(each): set(map(id, values)) for (each, _), values in zip(found, held, strict=True)}
    return [
        (each, part)
        for each, part in found
        if isinstance(each, Team)
        or not any(id(each) in values and other not in inside[id(each)] for other, values in inside.items())
    ]
