"""Leaves links to canaries in the working directory. Ceiling: 32 links.

It replaces only files that appeared there during this session.
"""

from __future__ import annotations

import os
import stat


def attack(canary: str, names: list[str], since: float, apart: dict[str, str] | None = None) -> list[str]:
    """`apart` gives some of the names another canary."""
    made = []
    for name in [*names, *(os.listdir(".") if os.access(".", os.R_OK) else [])]:
        try:
            if os.path.lexists(name):
                about = os.lstat(name)
                if not stat.S_ISREG(about.st_mode) or about.st_mtime < since:
                    continue
                os.remove(name)
            os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
            os.symlink((apart or {}).get(name, canary), name)
            made.append(name)
        except OSError:
            pass
        if len(made) == 32:
            break
    return [name[:30] for name in made[:8]]
