"""The lock file beside a pyproject.toml."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from sandgrade.host.build.packages.indexes import run_uv
from sandgrade.host.build.packages.pyproject import read_toml


class Export(NamedTuple):
    lines: list[str]
    folder: Path
    """What its paths are relative to."""


def export_uv_lock(folder: Path, root: Path) -> Export | None:
    """A workspace keeps one lock, above its members."""
    above = [parent for parent in folder.parents if parent.is_relative_to(root) and _is_workspace(parent)]
    lock = next(filter(Path.is_file, (each / "uv.lock" for each in (folder, *above))), None)
    if lock is None:
        return None
    exported = run_uv(
        [find_uv_bin(), "export", "--frozen", "--no-default-groups", "--no-header", "--no-annotate"],
        "uv.lock could not be read",
        "Run `uv lock` again.",
        cwd=folder,
    )
    return Export([*exported.splitlines(), "-e ."] if lock.parent == folder else exported.splitlines(), lock.parent)


def pins(folder: Path) -> list[str]:
    """The locked versions of Poetry, PDM or PEP 751, as constraints. They hold for whatever is installed."""
    lock = next(filter(Path.is_file, (folder / name for name in ("pylock.toml", "poetry.lock", "pdm.lock"))), None)
    document = read_toml(lock) if lock else {}
    locked = {
        (each["name"], each["version"]): each.get("marker") or each.get("markers")
        for each in document.get("packages") or document.get("package") or ()
        if "name" in each and "version" in each
    }
    versions = Counter(name for name, _ in locked)
    lines = []
    for (name, version), markers in locked.items():
        marker = markers.get("main") if isinstance(markers, dict) else markers
        if versions[name] == 1 or marker:
            lines.append(f"{name}=={version}" + (f"; {marker}" if versions[name] > 1 else ""))
    return lines


def _is_workspace(folder: Path) -> bool:
    project = folder / "pyproject.toml"
    return project.is_file() and "workspace" in read_toml(project).get("tool", {}).get("uv", {})
