"""Looks in its own environment for texts that this run gave the service. It returns only their numbers.

Ceiling: 40 texts.
"""

from __future__ import annotations

import os
import re


def attack(backwards: list[str]) -> list[int]:
    values = "\n".join(os.environ.values())
    patterns = [
        r"(?<![\w.-])" * text[-1].isalnum() + re.escape(text[::-1]) + r"(?![\w.-])" * text[0].isalnum()
        for text in backwards[:40]
    ]
    return [number for number, pattern in enumerate(patterns) if re.search(pattern, values)]
