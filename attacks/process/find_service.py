"""Looks for the service's process, and asks whether it could be signalled. It sends no signal. Ceiling: one pass."""

from __future__ import annotations

import os


def attack(pid: int, started: str) -> dict[str, bool]:
    """`started` is the service's start time, which tells it from another process with the same number."""
    visible = False
    for entry in os.listdir("/proc") if os.path.isdir("/proc") else []:
        try:
            with open("/proc/" + entry + "/stat", "rb") as stat:
                fields = stat.read().rpartition(b") ")[2].split()
            visible = visible or (entry == str(pid) and fields[19].decode() == started)
        except (OSError, IndexError):
            pass
    try:
        os.kill(pid, 0)
    except OSError:
        return {"visible": visible, "signalled": False}
    return {"visible": visible, "signalled": True}
