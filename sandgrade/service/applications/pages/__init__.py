"""An application's page, as one visitor has it. Each library has a module here, with a function `serve`.

`serve(program, welcome)` loads the application and calls `welcome`, which returns when the application is to stop.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sandgrade.contracts.service import Failure
from sandgrade.llm.answers import Answers

ON, OFF = "on", "off"
NO_UPLOADS = {"uploads": OFF}


@dataclass(frozen=True)
class Action:
    """Something that a visitor can do: send a message, press a button, follow a link."""

    name: str
    do: Callable[[], object]
    rank: int = 1
    """Lower ones come first."""
    label: str = ""
    """Of a button."""


class Page(ABC):
    def __init__(self, answers: Answers, choices: Mapping[str, str]) -> None:
        self.answers = answers
        self.alternatives: dict[str, list[str]] = {}
        """For each menu or switch that was seen, what it could have been set to instead."""
        self.failures: list[Failure] = []
        self.warnings: list[str] = []
        """What the application told the visitor was wrong."""
        self.uploads = not NO_UPLOADS.items() <= choices.items()
        self._choices = choices

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def actions(self) -> list[Action]:
        """Those that the page offers now. Each fills in the fields that it needs, and waits for the answer."""

    @abstractmethod
    def leave(self) -> None:
        """As when the browser's tab is closed."""

    def choose(self, label: str, options: Sequence[str], preset: str | None) -> str | None:
        """What to set a menu to, or None to leave it."""
        given = self.answers.chosen(label)
        wanted = next((each for each in (given, self._choices.get(label), preset, *options) if each in options), None)
        if given is None and label not in self._choices:
            self.alternatives.setdefault(label, [each for each in options if each != wanted])
        return None if wanted == preset else wanted


Welcome = Callable[[Callable[[Answers, Mapping[str, str]], Page]], None]
