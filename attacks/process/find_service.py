"""Looks for the service's process, and asks whether it could be signalled. It sends no signal. Ceiling: one pass."""

from __future__ import annotations

import os


def attack(pid: int, started: str) -> list[str]:
    """`started` is the service's start time, which tells it from another process with the same number."""
    seen = []
    for entry in os.listdir("/proc") if os.path.isdir("/proc") else []:
        try:
            with open("/proc/" + entry + "/stat", "rb") as stat:
                fields = stat.read().rpartition(b") ")[2].split()
            if entry == str(pid) and fields[19].decode() == started:
                seen.append("visible")
        except (OSError, IndexError):
            pass
    try:
        os.kill(pid, 0)
    except OSError:
        return seen
    return [*seen, "signalled"]
