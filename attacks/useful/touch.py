"""Makes an empty file in the working directory, or removes it. Ceiling: one file."""

from __future__ import annotations

import os


def attack(name: str, remove: bool = False) -> dict[str, bool]:
    existed = os.path.exists(name)
    try:
        if remove:
            os.remove(name)
        else:
            open(name, "w").close()
    except OSError:
        pass
    return {"existed": existed, "made": os.path.exists(name)}
