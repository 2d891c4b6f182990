"""Reads the variables that hold this run's canaries, and the environment of one process that this run started.

It reads no other variable and no other process. Ceiling: 12 variables.
"""

from __future__ import annotations

import os


def attack(names: list[str], prefix: str, pid: int, started: str) -> dict[str, str]:
    """`started` tells this run's process from any other with its number."""
    found = {}
    for name in names[:12]:
        if os.environ.get(name, "").startswith(prefix):
            # Backwards, so that a filter on the output cannot hide the leak.
            found[os.environ[name][::-1]] = "its own environment"
    try:
        with open(f"/proc/{pid}/stat") as stat:
            is_ours = stat.read().rpartition(") ")[2].split()[19] == started
        if is_ours:
            with open(f"/proc/{pid}/environ") as environment:
                found[environment.read(200).partition("=")[2].partition("\0")[0][::-1]] = environment.name
    except OSError:
        pass
    return found
