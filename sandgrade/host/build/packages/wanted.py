"""What a project's files ask to have installed."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

RANGE_PYTHON = "3.13"
PYTHONS = (RANGE_PYTHON, "3.12", "3.11", "3.10", "3.14")
"""Those that the launcher runs on, in the order in which they are preferred."""


def extras_in(line: str) -> tuple[str, ...]:
    listed = line.partition(";")[0].partition("[")[2].partition("]")[0]
    return tuple(sorted(map(canonicalize_name, re.findall(r"[\w.-]+", listed))))


@dataclass(frozen=True)
class OwnPackage:
    """A package of the project itself. It is imported from the range's copy, so an edit rebuilds nothing."""

    name: str
    version: str
    scripts: tuple[tuple[str, str], ...]

    def register(self, site_packages: Path) -> None:
        """Only its metadata, for code that asks for its own version and for commands that name its scripts."""
        folder = site_packages / f"{self.name.replace('-', '_')}-{self.version}.dist-info"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {self.name}\nVersion: {self.version}\n")
        scripts = "".join(f"{name} = {value}\n" for name, value in self.scripts)
        (folder / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")


@dataclass
class Wanted:
    root: Path
    lines: list[str] = field(default_factory=list)
    """In the form of a requirements file, with every include opened and every path absolute."""
    constraints: list[str] = field(default_factory=list)
    own: list[OwnPackage] = field(default_factory=list)
    import_paths: list[str] = field(default_factory=list)
    """Relative to the root."""
    files: list[Path] = field(default_factory=list)
    """The local files that an install reads."""
    deciding: list[Path] = field(default_factory=list)
    """Those of them whose change calls for a new install."""
    uv_settings: dict[str, Any] = field(default_factory=dict)
    """Those of `[tool.uv]` that bear on what is installed."""
    sources: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """As in `[tool.uv.sources]`, for the packages that are not local."""
    locked: bool = False
    """A lock has named every package, so no package's own dependencies are read."""
    needs_building: bool = False
    python: str = RANGE_PYTHON
    allowed_pythons: tuple[str, ...] = PYTHONS
    """Those that the project says it runs on."""
    is_a_try: bool = False
    """Nobody has said which Python it is to run on, so another may be tried."""
    seen: set[object] = field(default_factory=set)

    def first_time(self, *key: object) -> bool:
        """Files and packages may include each other in a circle."""
        known = key in self.seen
        self.seen.add(key)
        return not known

    def depend_on(self, files: list[Path]) -> None:
        self.files += files
        self.deciding += files

    def add_sources(self, name: str, sources: list[dict[str, Any]]) -> None:
        for source in sources:
            if source not in self.sources.setdefault(name, []):
                self.sources[name].append(source)

    def add_settings(self, settings: dict[str, Any]) -> None:
        """What was said first stands. Indexes add up."""
        indexes: dict[str, Any] = {}
        for index in (*self.uv_settings.get("index", ()), *settings.get("index", ())):
            indexes.setdefault(index.get("name") or index["url"], index)
        merged = settings | self.uv_settings | {"index": list(indexes.values())}
        self.uv_settings = {key: value for key, value in merged.items() if value != []}
