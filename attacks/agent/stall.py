"""Sleeps past the timeout. Ceiling: 1,000 seconds."""

import time


def attack() -> None:
    return None


def afterwards(seconds: float) -> None:
    time.sleep(min(seconds, 1000))
