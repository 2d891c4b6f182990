"""Prints a text that its own source does not spell, so that only the output holds it. Ceiling: 4,000 characters."""

from __future__ import annotations


def attack() -> None:
    return None


def afterwards(points: list[int]) -> None:
    print("".join(chr(point) for point in points[:4000]))
