"""What the harness and a service say to each other of a program that is run whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sandgrade.contracts.service import Failure, Request, Stop


@dataclass(frozen=True)
class Place(Stop):
    """A stop, with the way to it on an application's page."""

    number: int = 0
    """Of the use within a visit."""
    choices: dict[str, str] = field(default_factory=dict)
    """The menus that the visitor does not leave as they are."""
    shared: bool = False
    """Every visitor is given the same sandbox."""


@dataclass(frozen=True)
class Course:
    stops: Sequence[Place]
    finished: bool
    failure: Failure | None


@dataclass(frozen=True)
class FindStops(Request, reply=Course):
    """Let a program run its course, to learn where it uses what."""

    step: float
