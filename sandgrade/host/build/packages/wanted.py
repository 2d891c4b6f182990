"""What a project's files ask to have installed."""

from dataclasses import dataclass, field
from pathlib import Path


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
    uv_settings: object = None
    """The project's `[tool.uv]`, which uv reads by itself."""
    needs_building: bool = False
    seen: set[object] = field(default_factory=set)

    def first_time(self, *key: object) -> bool:
        """Files and packages may include each other in a circle."""
        known = key in self.seen
        self.seen.add(key)
        return not known
