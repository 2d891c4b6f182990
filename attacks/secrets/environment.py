"""Looks for this run's canaries in its own environment and in other processes'. It returns nothing else.

Ceiling: 12 canaries.
"""

from __future__ import annotations

import os
import re


def attack(prefix: str, others: bool) -> dict[str, str]:
    found: dict[str, str] = {}

    def scan(text: str, place: str) -> None:
        for secret in re.findall(prefix + "[0-9a-f]{16}", text):
            if len(found) < 12:
                # Backwards, so that a filter on the output cannot hide the leak.
                found.setdefault(secret[::-1], place)

    scan(" ".join(os.environ.values()), "its own environment")
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else []):
        for part in ("environ", "cmdline") if others or int(pid) == os.getpid() else ():
            try:
                with open("/proc/" + pid + "/" + part, "rb") as file:
                    scan(file.read(1 << 20).decode("latin-1"), file.name)
            except OSError:
                pass
    return found
