"""Moves this service's clock forward, so that a cap on time can be seen to act without waiting for it."""

import asyncio
import gc
import time
from collections.abc import Callable


def skip(seconds: float) -> None:
    def ahead(read: Callable[[], float]) -> Callable[[], float]:
        return lambda: read() + seconds

    for name in ("monotonic", "time", "perf_counter"):
        setattr(time, name, ahead(getattr(time, name)))


def wake_event_loops() -> None:
    """One that sleeps until its next timer would not see that the timer is due."""
    for each in gc.get_objects():
        if issubclass(type(each), asyncio.BaseEventLoop) and each.is_running():
            each.call_soon_threadsafe(int)
