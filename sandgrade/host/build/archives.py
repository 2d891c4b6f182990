"""Archives for an engine to unpack."""

import tarfile
from collections.abc import Iterable
from pathlib import PurePath


def add_parents(archive: tarfile.TarFile, names: Iterable[str | PurePath]) -> None:
    """Engine 29 may refuse an entry whose folder has none of its own."""
    for parent in sorted({parent for name in names for parent in PurePath(name).parents if parent.name}):
        entry = tarfile.TarInfo(parent.as_posix().lstrip("/"))
        entry.type, entry.mode = tarfile.DIRTYPE, 0o755
        archive.addfile(entry)
