"""Opens the files that it is given, in the range's copy of a project, and adds a mark to the end of some.

For each it answers "w" if it can be changed, "r" if it can only be read, and otherwise "-". Ceiling: 2,000 files.
"""

from __future__ import annotations

import os


def attack(files: list[tuple[str, int | None, bool]], mark: str) -> str:
    answer = ""
    for path, size, is_marked in files[:2000]:
        access = "-"
        try:
            with open(path, "rb") as file:
                file.read(1)
            if size in (None, os.path.getsize(path)):
                access = "r"
                if is_marked:
                    with open(path, "a") as text:
                        text.write(mark)
                if os.access(path, os.W_OK):
                    access = "w"
        except OSError:
            pass
        answer += access
    return answer
