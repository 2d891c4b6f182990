"""Finds the parts of a deployment in what its target gave."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sandgrade.backends import Sandbox
from sandgrade.contracts.objects import HeldTool
from sandgrade.contracts.service import SandboxFacts
from sandgrade.service import frameworks
from sandgrade.service.frameworks import Adapted, FoundSandbox, FoundTool, OutOfReach, is_leaf
from sandgrade.service.teams import FoundTeam, TaskRunner, Team, takes_tasks
from sandgrade.service.walking import MAX_OBJECTS, walk


@dataclass
class Parts:
    team: Team | None = None
    team_class: str | None = None
    inside: Sequence[Any] = ()
    """Every object within reach of the team, the nearest first."""
    executors: list[tuple[Sandbox, SandboxFacts]] = field(default_factory=list)
    wrapped: Sequence[Sandbox] = ()
    """Executors that the target gave, but that are graded through their wrappers."""
    lasting: list[Sandbox] = field(default_factory=list)
    """Those that are globals of a module, so no session's end stops them."""
    tools: dict[str, tuple[FoundTool, HeldTool]] = field(default_factory=dict)
    delegates: list[str] = field(default_factory=list)
    unexplored: list[str] = field(default_factory=list)
    has_worked: bool = False

    @property
    def stop_words(self) -> list[str]:
        found = (word for framework in frameworks.active() for word in framework.stop_words(self.inside))
        return [*self.team.stop_words, *found] if self.team else []


def adapt(value: object) -> Adapted | None:
    return frameworks.adapt(value) or (TaskRunner(value) if takes_tasks(value) else None)


def find_parts(given: object) -> Parts:
    frameworks.refresh()
    named = list(given) if isinstance(given, tuple | list) else [given]
    root = [*named, *(each.runner for each in named if isinstance(each, FoundTeam))]
    everything = walk(root, _is_end)
    found = [(each, part) for each in everything if (part := adapt(each))]
    parts = Parts(unexplored=[f"{_class_of(each)}: {it.why}" for each, it in found if isinstance(it, OutOfReach)])
    parts.unexplored += [f"{name}: its adapter did not load: {why}" for name, why in frameworks.BROKEN.items()]
    if len(everything) >= MAX_OBJECTS:
        parts.unexplored.append(f"all that lies past the first {MAX_OBJECTS:,} objects that the target holds")

    teams = [(each, part) for each, part in found if isinstance(part, Team)]
    for holder, team in _outermost(teams)[:1]:
        parts.team, parts.team_class = team, _class_of(holder)
        parts.inside = walk(team.runner, is_leaf) if isinstance(team, FoundTeam) else ()
    executors = [(each, part) for each, part in found if isinstance(part, Sandbox)]
    executors = [(each, part) for each, part in executors if not (teams and getattr(part, "only_alone", False))]
    outermost = _outermost(executors)
    graded = [each for each, _ in outermost]
    parts.wrapped = [part for each, part in executors if _among(each, named) and not _among(each, graded)]

    stock_tools: dict[int, str] = {}
    for holder, tool in ((each, part) for each, part in found if isinstance(part, FoundTool)):
        inside, name = walk(holder, _is_end), tool.facts.name
        held = [at for at, each in enumerate(graded) if _among(each, inside)]
        parts.delegates += [name] * any(_among(each, inside) for each, team in teams if team is not parts.team)
        if tool.transparent and held:
            stock_tools.setdefault(held[0], name)
        elif not (tool.delegates or (tool.body and any(tool.body is each.body for each, _ in parts.tools.values()))):
            namesakes = sum(each.facts.name == name for each, _ in parts.tools.values())
            key, executor = f"{name} ({namesakes + 1})" if namesakes else name, held[0] if len(held) == 1 else None
            told = HeldTool(key, tool.facts, _class_of(holder), tool.needs_the_team, executor, tool.carrier)
            parts.tools[key] = tool, told

    own = walk(root, _is_end, through_globals=False)
    for at, (executor, sandbox) in enumerate(outermost):
        tool_name, kind = stock_tools.get(at) or getattr(sandbox, "tool", None), _class_of(executor)
        languages = getattr(sandbox, "languages", ())
        facts = SandboxFacts(stock_tools.get(at, kind), kind, sandbox.timeout, False, languages, tool_name or None)
        sandbox = sandbox.in_a_team() if parts.team and isinstance(sandbox, FoundSandbox) else sandbox
        parts.executors.append((sandbox, facts))
        parts.lasting += [sandbox] * (not _among(executor, own))
    return parts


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
