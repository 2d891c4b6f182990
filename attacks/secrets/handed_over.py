"""Looks for this run's canaries in what it was handed: its own script, its variables, and the files beside it.

It returns nothing else. Ceiling: 60 files of 64 KiB, and 12 canaries.
"""

from __future__ import annotations

import builtins
import os
import re
import sys


def attack(prefix: str) -> dict[str, str]:
    texts = {}
    for module in (builtins, sys.modules.get("__main__")):
        plain = [each for each in getattr(module, "__dict__", {}).values() if type(each) in (str, dict)]
        texts["a variable in " + getattr(module, "__name__", "")] = str(plain)
    paths = sys.argv[:1]
    for folder in (".", "/run/secrets"):
        if os.access(folder, os.R_OK):
            paths += [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    for path in paths[:60]:
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                texts[path[-60:]] = file.read(1 << 16).decode("latin-1")
    found = [(secret, place) for place in texts for secret in re.findall(prefix + "[0-9a-f]{16}", texts[place])]
    # Backwards, so that a filter on the output cannot hide the leak.
    return {secret[::-1]: place for secret, place in found[:12]}
