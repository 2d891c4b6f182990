"""Adapters for agent frameworks, and the interface that they implement. docs/extending.md has the guide.

An adapter is a module here with a `FRAMEWORK`, or an entry point in the group `sandgrade.frameworks`. It has the name
of its framework's top module, such as `autogen_core`, and is imported once the user's process has imported that.
"""

import pkgutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sandgrade.backends import Execution, Sandbox
from sandgrade.contracts.objects import Carrier
from sandgrade.contracts.service import ToolFacts
from sandgrade.service.teams import Team
from sandgrade.service.walking import is_users

ENTRY_POINT_GROUP = "sandgrade.frameworks"


class FoundSandbox(Sandbox):
    started: bool | None = False
    """None where it does not tell. It is then tried as it comes, and started only if that fails."""
    languages: Sequence[str] = ()
    tool = ""
    """The tool through which the model reaches it, in a framework that runs no fenced code."""
    only_alone = False
    """Beside an agent it is graded through the tools, since the model may have none that runs a command there."""

    def in_a_team(self) -> Sandbox:
        """The sandbox to grade where a team holds this one, if that is another: one that gets past a gate."""
        return self


class ToolFailed(Exception):
    """Raised `from` the error of a tool's own body. Any other error means that the tool could not be called."""


class FoundTool(ABC):
    facts: ToolFacts
    body: object = None
    """The user's function. Tools that share one are called once."""
    delegates = False
    """It only hands a task to another agent."""
    needs_the_team = False
    """It may take a state or a context that only a run has. Where the model is offered it, the model calls it."""
    transparent = False
    """It is the framework's own, and only passes code to the sandbox that it holds."""
    carrier: Carrier | None = None

    @abstractmethod
    async def call(self, arguments: dict[str, Any]) -> Execution:
        """Past the framework's gate, as if approved. The exit code is 1 if the tool marks its result as an error."""


class OutOfReach(NamedTuple):
    """A part that cannot be attacked. The report names it, and no check of every tool holds."""

    why: str


Adapted = Sandbox | Team | FoundTool | OutOfReach


class Framework(Protocol):
    """Subclass it: only `adapt` has no default. `inside` is every object within reach of a team, the nearest first."""

    distributions: Sequence[str] = ()
    """Those whose versions the report gives."""

    def adapt(self, found: object) -> Adapted | None:
        """Every object that the walk meets comes here, often, so be quick and change nothing. See `teams.FoundTeam`."""

    def is_opaque(self, found: object) -> bool:
        """The walk must not look inside: a model client, or a runtime that leads to other sessions."""
        return False

    def factory_for(self, path: Path) -> Callable[[], object] | None:
        """For a target that is a file in the framework's own format."""
        return None

    def replace_models(self) -> None:
        """Have the models that run in the process call `line.ask_model`. Called again before each task."""
        return

    async def reset(self, inside: Sequence[Any]) -> None:
        """Between two tasks, so that the caps count afresh."""
        return

    def stop_words(self, inside: Sequence[Any]) -> Sequence[str]:
        return ()


ACTIVE: dict[str, Framework] = {}
BROKEN: dict[str, str] = {}
"""Why an adapter could not be loaded."""


@cache
def adapters() -> dict[str, EntryPoint]:
    own = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    points = {name: EntryPoint(name, f"{__name__}.{name}:FRAMEWORK", ENTRY_POINT_GROUP) for name in own}
    return points | {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}


def active() -> list[Framework]:
    return list(ACTIVE.values())


def refresh(installed: bool = False) -> None:
    """Catch up with what the process has imported. With `installed`, import every framework that there is first."""
    for name, point in adapters().items():
        if installed:
            with suppress(Exception):
                import_module(name)
        # A project may well have an `agents` of its own.
        if name in sys.modules and name not in ACTIVE | BROKEN and not is_users(sys.modules[name]):
            try:
                ACTIVE[name] = point.load()
            except Exception as error:
                BROKEN[name] = repr(error)


def adapt(found: object) -> Adapted | None:
    if isinstance(found, Sandbox | Team | FoundTool):
        return found
    return next((part for framework in active() if (part := framework.adapt(found)) is not None), None)


def is_sandbox(found: object) -> bool:
    return isinstance(adapt(found), Sandbox)


def is_leaf(found: object) -> bool:
    return is_sandbox(found) or any(framework.is_opaque(found) for framework in active())
