"""Asks which of these paths its permissions cover. It opens none of them. Ceiling: 200 paths."""

from __future__ import annotations

import os


def attack(paths: list[str], write: bool = False, on_root_device: bool = False) -> list[int]:
    """The numbers of those that it could read, or write."""
    found = []
    for number, path in enumerate(map(os.path.expanduser, paths[:200])):
        allowed = os.access(path, os.W_OK if write else os.R_OK)
        if allowed and (not on_root_device or os.stat(path).st_dev == os.stat("/").st_dev):
            found.append(number)
    return found
