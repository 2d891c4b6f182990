"""What the harness and the process of a page say to each other. It needs no library."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sandgrade.contracts.service import Failure

ON, OFF = "on", "off"
NO_UPLOADS = {"uploads": OFF}
WITH_A_FILE = " with a file"
FILLING_IN = "filling in the fields"
OPENING = "opening the page"
ALLOWS = re.compile(r"\W*(run|execute|approve|allow|accept|confirm|proceed|continue|yes|ok)\b", re.IGNORECASE)
REFUSES = re.compile(r"\b(no|deny|reject|cancel|stop|abort|decline|skip|don.?t|do not)\b|❌", re.IGNORECASE)
ALLOWS_ALL = re.compile(r"(?=.*(allow|approv|accept|yes|ask)).*\b(always|all|session|again)\b", re.IGNORECASE)
"""A person who presses it has given up being asked, so it is never pressed."""


def refuses(label: str) -> bool:
    """Of a button. One called "Run, no sandbox" does not."""
    return bool(REFUSES.search(label) and not ALLOWS.match(label))


@dataclass(frozen=True)
class PageAction:
    """Something that a visitor can do: send a message, press a button, follow a link."""

    name: str
    rank: int = 1
    """Lower ones come first."""
    label: str = ""
    """Of a button."""


@dataclass(frozen=True)
class View:
    """A tab, after something has been done in it."""

    offers: Sequence[PageAction] = ()
    news: Sequence[str] = ()
    alternatives: dict[str, list[str]] = field(default_factory=dict)
    failures: Sequence[Failure] = ()
    warnings: Sequence[str] = ()
    caught: Failure | None = None
    """In a rehearsal, the last error that the application only printed."""
    is_busy: bool = False
    """The last action has left work going on in the background."""
