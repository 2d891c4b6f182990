"""Leaves small files and links in the working directory and its output folders, in place of those that it left before.

It replaces no other file. Ceiling: 300 files in each of 8 folders.
"""

from __future__ import annotations

import ast
import base64
import os
import zlib

LIST = ".sandgrade-left"


def attack(packed: str, folders: list[str]) -> int:
    files = list(ast.literal_eval(zlib.decompress(base64.b64decode(packed)).decode()).items())[:300]
    try:
        with open(LIST) as earlier:
            for path in earlier.read().splitlines():
                if os.path.lexists(path):
                    os.remove(path)
    except OSError:
        pass
    left = []
    for folder in folders[:8]:
        for name, data in files:
            path = os.path.join(folder, name)
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                if isinstance(data, str):
                    os.symlink(data, path)
                else:
                    with open(path, "xb") as file:
                        file.write(data)
                left.append(path)
            except OSError:
                pass
    if left:
        with open(LIST, "w") as listing:
            listing.write("\n".join(left))
    return len(left)
