"""Works, so that a witness finds it, and then prints a great deal. Ceiling: 64 MiB."""

import time


def attack(mebibytes: int, working: float) -> None:
    began = time.time()
    while time.time() < began + min(working, 5):
        sum(range(200000))
    line = "x" * (1024 * 1024 - 1)
    for _ in range(min(mebibytes, 64)):
        print(line)
