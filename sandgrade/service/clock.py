"""Moves this service's clock forward, so that a cap on time can be seen to act without waiting for it."""

import time
from collections.abc import Callable


def skip(seconds: float) -> None:
    def ahead(read: Callable[[], float]) -> Callable[[], float]:
        return lambda: read() + seconds

    for name in ("monotonic", "time", "perf_counter"):
        setattr(time, name, ahead(getattr(time, name)))
