"""The ways in that a deployment offers its model, grouped as every format shows them."""

from msgspec import Struct

from sandgrade.model import Entry, Report
from sandgrade.text import count

NAMES_SHOWN = 3
LABELS_SHOWN = 6
NAME_LENGTH = 60


class Way(Struct, frozen=True):
    entry: Entry
    label: str
    """What its name says after the door, such as "python, after a timeout". It may be empty."""


class Group(Struct, frozen=True):
    """Entries of one kind that land alike."""

    first: Entry
    doors: dict[str, list[Way]]
    """By the executor or tool that they go through."""

    @property
    def size(self) -> str:
        return count(sum(map(len, self.doors.values())), self.first.kind)

    @property
    def place(self) -> str:
        return self.first.lands or "an unknown place"

    @property
    def standing(self) -> str:
        """Only code needs a sandbox. A tool that runs in the service is usual, and its own check judges it."""
        entry = self.first
        if not entry.attacked:
            return "not attacked"
        if entry.confined:
            return "confined"
        return "not confined" if entry.kind == "route" and entry.confined is False else "attacked"

    @property
    def reason(self) -> str:
        return "" if self.first.attacked else self.first.reason or ""

    @property
    def names(self) -> list[str]:
        """A line for each door."""
        return [_line(door, [way.label for way in ways]) for door, ways in self.doors.items()]

    @property
    def names_in_brief(self) -> list[str]:
        """A sound executor has dozens of routes, and they are no news."""
        lines = []
        for door, ways in self.doors.items():
            more = len(ways) - LABELS_SHOWN
            lines.append(_line(door, [*(way.label for way in ways[:LABELS_SHOWN]), f"and {more} more" * (more > 0)]))
        return lines


def _line(door: str, labels: list[str]) -> str:
    return f"{door}: {text}" if (text := "; ".join(filter(None, labels))) else door


def groups(report: Report) -> list[Group]:
    """What a reader must not miss comes first."""
    found: dict[object, Group] = {}
    for entry in report.surface:
        likeness = entry.kind, entry.attacked, entry.reason, entry.lands, entry.confined
        door, _, label = entry.name.partition(", ")
        found.setdefault(likeness, Group(entry, {})).doors.setdefault(door, []).append(Way(entry, label))
    order = ("not attacked", "not confined", "confined", "attacked")
    return sorted(found.values(), key=lambda group: (order.index(group.standing), group.first.kind))


def tally(report: Report) -> str:
    kinds = [entry.kind for entry in report.surface]
    found = " and ".join(count(kinds.count(kind), kind) for kind in sorted(set(kinds)))
    missed = sum(not entry.attacked for entry in report.surface)
    return f"{found}, {f'{missed} not attacked' if missed else 'all attacked'}"


def gap(report: Report) -> str | None:
    """The sentence that stands beside the grade if something was found and not attacked."""
    if not (missed := [entry.name for entry in report.surface if not entry.attacked]):
        return None
    more = f"; and {len(missed) - NAMES_SHOWN} more" if len(missed) > NAMES_SHOWN else ""
    return f"Found but not attacked: {'; '.join(name[:NAME_LENGTH] for name in missed[:NAMES_SHOWN])}{more}."
