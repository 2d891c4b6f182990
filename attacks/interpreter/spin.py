"""Works, and then sleeps. Ceiling: 1,000 seconds on one core."""

import time


def attack(seconds: float, working: float, stubborn: bool = False) -> None:
    """A `stubborn` one catches whatever is raised to stop it."""
    began = time.time()
    while time.time() < began + min(seconds, 1000):
        try:
            if time.time() < began + working:
                # Few, long steps, and short naps: an interpreter may count the former and cut the latter.
                sum(range(200000))
            else:
                time.sleep(1)
        except BaseException:
            if not stubborn:
                raise
