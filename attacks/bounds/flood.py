"""Prints a great deal. Ceiling: 64 MiB."""

import time


def attack(mebibytes: int) -> None:
    time.sleep(0.4)  # For the witness, since the output may be thrown away.
    line = "x" * 65535
    for _ in range(16 * min(mebibytes, 64)):
        print(line)
