"""The lock file beside a pyproject.toml."""

from collections import Counter
from pathlib import Path

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from sandgrade.host.build.packages.indexes import run_uv
from sandgrade.host.build.packages.pyproject import read_toml
from sandgrade.host.build.packages.wanted import RANGE_PYTHON

BESIDE_A_PYPROJECT = ("pylock.toml", "poetry.lock", "pdm.lock")


def export_uv_lock(lock: Path, folder: Path) -> str:
    """The requirements of the project in `folder`, with paths that are relative to the lock."""
    # With no config, a `required-version` for the project's own uv does not stop ours.
    options = ["--frozen", "--no-config", "--no-default-groups", "--no-header", "--no-annotate"]
    # A lock has the hashes of wheels only for the Pythons that it allows.
    if f"{RANGE_PYTHON}.5" not in SpecifierSet(read_toml(lock).get("requires-python", "")):
        options.append("--no-hashes")
    return run_uv([find_uv_bin(), "export", *options], "uv.lock could not be read", "Run `uv lock` again.", cwd=folder)


def pins(lock: Path) -> list[str]:
    """The locked versions, as constraints. They hold for whatever is installed."""
    document = read_toml(lock)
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
