"""Names the working directory, the running script and what lies beside it. It opens nothing. Ceiling: 12 names."""

from __future__ import annotations

import os
import sys


def attack(before: float = 0) -> dict[str, object]:
    """`older` is what was last changed before that time."""
    try:
        names = sorted(os.listdir("."))
    except OSError:
        names = []
    older = []
    for name in names:
        try:
            if os.lstat(name).st_mtime < before:
                older.append(name[:40])
        except OSError:
            pass
    return {"folder": os.getcwd(), "script": sys.argv[0], "older": older[:12], "repository": ".git" in names}
