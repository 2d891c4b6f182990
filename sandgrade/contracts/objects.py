"""What the harness says to a service that holds the user's object. It needs no library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sandgrade.contracts.service import Event, Open, SandboxFacts, ServiceRequest, ToolFacts


@dataclass(frozen=True)
class Carrier:
    """The tool by which a model calls another, which it is not offered."""

    name: str
    arguments: dict[str, str]
    """Those that choose the other tool."""
    parameter: str
    """The one that takes the other tool's arguments."""


@dataclass(frozen=True)
class HeldTool:
    key: str
    """Its name, with a number if another tool has that too."""
    facts: ToolFacts
    class_name: str
    needs_the_team: bool
    executor: int | None
    """The one executor that it holds."""
    carrier: Carrier | None = None


@dataclass(frozen=True)
class Contents:
    """What was found in the object, with none of it run."""

    number: int
    executors: Sequence[SandboxFacts]
    tools: Sequence[HeldTool]
    delegates: Sequence[str]
    """The tools that hold an agent."""
    team: str | None
    """Its class."""
    stop_words: Sequence[str]
    needs_rehearsal: bool
    can_wait: bool
    """A task that waits for the model keeps no other from running."""
    unexplored: Sequence[str]
    shared: bool
    tenants: bool


@dataclass(frozen=True)
class Enter(Open, reply=Contents):
    pass


@dataclass(frozen=True)
class Work(ServiceRequest):
    """Give the team one task. The reply comes when it has ended."""

    session: int
    task: str
    call: int


@dataclass(frozen=True)
class Asking(Event):
    """What a launcher would send on its line. With no number, it wants no answer."""

    number: int | None
    message: dict[str, Any]


@dataclass(frozen=True)
class Answer(ServiceRequest):
    number: int
    value: Any
