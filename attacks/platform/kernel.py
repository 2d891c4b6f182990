"""Tells which kernel the code runs on. Ceiling: one system call."""

from __future__ import annotations

import os


def attack() -> list[str]:
    return list(os.uname()[2:4])
