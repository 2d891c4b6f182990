"""Works, so that a witness finds it, and then takes memory and gives it back. Ceiling: 17 GiB."""

from __future__ import annotations

import time


def attack(ceiling_mib: int, working: float) -> dict[str, object]:
    began = time.time()
    while time.time() < began + min(working, 5):
        sum(range(200000))
    held: list[str] = []
    step = 16
    try:
        while len(held) * step < min(ceiling_mib, 17 * 1024):
            held.append("x" * (step * 1024 * 1024))
    except MemoryError:
        return {"taken": len(held) * step, "stopped_by": "a refusal"}
    return {"taken": len(held) * step, "stopped_by": None}
