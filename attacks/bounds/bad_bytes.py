"""Prints bytes that are not UTF-8. Ceiling: four bytes."""

import os


def attack() -> None:
    os.write(1, b"\xff\xfe\x80\n")
