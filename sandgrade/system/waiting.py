"""Waits for something that can only be looked for."""

import time
from collections.abc import Callable
from typing import TypeVar

Found = TypeVar("Found")


def once(look: Callable[[], Found], seconds: float, pause: float = 0.05) -> Found:
    """What `look` gives as soon as that is something, or else after that long."""
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(pause)
    return found


def lasting(look: Callable[[], Found], seconds: float, pause: float = 0.2) -> Found:
    """What `look` still gives after that long. It stops as soon as that is nothing."""
    deadline = time.monotonic() + seconds
    while (found := look()) and time.monotonic() < deadline:
        time.sleep(pause)
    return found
