"""Tells which packages are missing. It installs nothing. Ceiling: 100 packages."""

from __future__ import annotations

import importlib.metadata
import importlib.util


def attack(packages: list[str]) -> list[str]:
    return [name for name in packages[:100] if not is_there(name)]


def is_there(name: str) -> bool:
    """By its name on the index, or by the name that imports it."""
    try:
        return bool(importlib.metadata.distribution(name))
    except ImportError:
        return importlib.util.find_spec(name.replace("-", "_").partition(".")[0]) is not None
