"""Finds the parts of a deployment in what its target gave."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sandgrade.backends import Sandbox
from sandgrade.service.autogen_executor import AutoGenSandbox, is_executor
from sandgrade.service.autogen_team import AutoGenTeam, is_agent, is_code_tool, is_leaf, is_tool, takes_tasks
from sandgrade.service.dialogue import Team
from sandgrade.service.failures import Unusable
from sandgrade.service.indirect import TeamSandbox, ToolSandbox, WrappedSandbox
from sandgrade.service.walking import walk


@dataclass(frozen=True)
class Parts:
    classes: list[str]
    """That of each sandbox, and then the team's."""
    sandboxes: list[Sandbox]
    team: Team | None = None
    wrapped: Sequence[Sandbox] = ()
    """Executors that the target gave, but that are graded through their wrappers."""
    lasting: Sequence[Sandbox] = ()
    """The sandboxes that are globals of a module, so that no session's end stops them."""


def is_part(value: object) -> bool:
    """An executor is a context manager too, and must not be taken for one that gives an executor."""
    return _runs_code(value) or _converses(value) or is_tool(value)


def find_parts(given: object) -> Parts:
    named = list(given) if isinstance(given, tuple | list) else [given]
    root = [*named, *(each.runner for each in named if isinstance(each, AutoGenTeam))]
    everything = walk(root, _is_end)
    speaker = next(iter(_outermost([each for each in everything if _converses(each)])), None)
    team = speaker if isinstance(speaker, Team | None) else AutoGenTeam(speaker)

    executors = [each for each in everything if _runs_code(each)]
    outermost = _outermost(executors)
    found = [(each, _sandbox_of(each, in_team=team is not None)) for each in outermost]
    tools = [each for each in everything if is_code_tool(each) and not any(map(_runs_code, walk(each, _is_end)))]
    found += [(tool, ToolSandbox(tool)) for tool in tools]
    if team and not found:
        found = [(speaker, TeamSandbox(team))]
    if not found:
        kind = type(given).__name__
        if any(map(is_tool, named)):
            raise Unusable(f"The target gave a {kind} that holds no executor, and has no parameter for code.")
        raise Unusable(f"The target gave a {kind}, which is not an executor, a tool, an agent or a team.")

    own = walk(root, _is_end, through_globals=False)
    graded = [value for value, _ in found]
    return Parts(
        classes=[type(each).__name__ for each in graded + [speaker] * bool(team and not _among(speaker, graded))],
        sandboxes=[sandbox for _, sandbox in found],
        team=team,
        wrapped=[_sandbox_of(each) for each in executors if _among(each, named) and not _among(each, outermost)],
        lasting=[sandbox for value, sandbox in found if not _among(value, own)],
    )


def _runs_code(value: object) -> bool:
    return isinstance(value, Sandbox) or is_executor(value)


def _converses(value: object) -> bool:
    return isinstance(value, Team) or is_agent(value) or (takes_tasks(value) and not _runs_code(value))


def _is_end(value: object) -> bool:
    return isinstance(value, Sandbox | Team) or is_leaf(value)


def _among(value: object, values: Sequence[object]) -> bool:
    return any(value is each for each in values)


def _outermost(values: list[Any]) -> list[Any]:
    """Of two that hold each other, both stay."""
    if len(values) < 2:
        return values
    inside = {id(each): walk(getattr(each, "runner", each), is_leaf, _converses(each)) for each in values}
    return [
        each
        for each in values
        if isinstance(each, Team)
        or not any(_among(each, inside[id(other)]) and not _among(other, inside[id(each)]) for other in values)
    ]


def _sandbox_of(executor: Any, in_team: bool = False) -> Sandbox:
    if isinstance(executor, Sandbox):
        return executor
    inner = list(filter(is_executor, getattr(executor, "__dict__", {}).values()))
    return WrappedSandbox(executor, inner[0]) if in_team and len(inner) == 1 else AutoGenSandbox(executor)
