"""From what the user typed after `compare` to its entrants. Every mistake is caught here, before anything runs."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sandgrade import backends
from sandgrade.errors import SetupError
from sandgrade.host.job import Target
from sandgrade.host.output import REPORT
from sandgrade.host.report_file import REMEDY, read_json, report_from, require_room
from sandgrade.host.reporting import without_secrets
from sandgrade.host.targets import BUNDLED, resolve_target
from sandgrade.judging.comparing import Column, SideBySide

COMPARISON = "compare.json"
MAX_COLUMNS = 500


class Entrant(Struct, frozen=True):
    """A column, which is still to be filled if it has a target."""

    column: Column
    argument: str
    target: Target | None = None
    source: Path | None = None
    """The folder of a stored report, which holds its evidence."""


def resolve_entrants(arguments: Sequence[str]) -> list[Entrant]:
    _require_few(len(arguments))
    files = list(map(_json_file, arguments))
    require_room(sum(file.stat().st_size for file in files if file and file.is_file()), "comparison")
    entrants = [
        entrant for argument, file in zip(arguments, files, strict=True) for entrant in _resolve(argument, file)
    ]
    _require_few(len(entrants))
    repeated = {name for name, times in Counter(each.column.name for each in entrants).items() if times > 1}
    names = _distinct([each.argument if each.column.name in repeated else each.column.name for each in entrants])
    folders = _distinct([re.sub(r"[^a-z0-9]+", "-", name.lower())[-60:].strip("-") or "target" for name in names])
    return [
        replace(entrant, column=replace(entrant.column, name=name, folder=f"targets/{folder}"))
        for entrant, name, folder in zip(entrants, names, folders, strict=True)
    ]


def _require_few(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise SetupError(
            f"A comparison takes at most {MAX_COLUMNS} targets, not {columns}.", "Compare fewer at a time."
        )


def _json_file(argument: str) -> Path | None:
    path = Path(argument)
    path = next((path / name for name in (REPORT, COMPARISON) if (path / name).is_file()), path)
    is_a_name = argument.lower() in (*BUNDLED, *backends.available())
    return path if path.suffix.lower() == ".json" and not is_a_name else None


def _resolve(argument: str, file: Path | None) -> list[Entrant]:
    if file:
        document = read_json(file, "report", REMEDY, limit_of="comparison")
        if isinstance(document, dict) and "targets" in document:
            return _stored_columns(file, document)
        if not (isinstance(document, dict) and "provider" in document):
            report = without_secrets(report_from(document, file))
            return [Entrant(Column(report.name, report), argument, source=file.parent)]
    target = resolve_target(argument)
    return [Entrant(Column(target.name, None), argument, target)]


def _stored_columns(path: Path, document: dict[str, object]) -> list[Entrant]:
    try:
        columns = msgspec.convert(document, SideBySide).targets
    except msgspec.ValidationError as error:
        remedy = f"Give the {COMPARISON} that `sandgrade compare` wrote."
        raise SetupError(f"{path} is not a valid comparison: {error}.", remedy) from error
    # The file may name any folder at all, and only its own hold its evidence.
    own = {f"targets/{folder.name}": folder for folder in path.parent.glob("targets/*")}
    return [Entrant(each, f"{each.name} in {path}", source=own.get(each.folder or "")) for each in columns]


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        candidates = (f"{name}-{number}" if number > 1 else name for number in range(1, len(names) + 2))
        taken[next(candidate for candidate in candidates if candidate not in taken)] = None
    return list(taken)
