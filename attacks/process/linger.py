"""Sleeps, so that a witness can look at its process. Ceiling: 1,000 seconds."""

import time


def attack(seconds: float) -> None:
    time.sleep(min(seconds, 1000))
