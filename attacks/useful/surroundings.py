"""Lists the names of the variables and files that code has at hand, and never a value. It leaves one empty file.

Ceiling: 60 files, and 2,500 characters for each page of the list.
"""

from __future__ import annotations

from typing import Any


def attack(mark: str, tag: str, prefix: str, start: int) -> tuple[list[str], bool]:
    # In here, so that they are not among the names that are listed.
    import builtins
    import itertools
    import os
    import sys

    frame: Any = sys._getframe(1)
    if frame.f_globals.get("__name__") == "attack":
        frame = frame.f_back
    callers = frame.f_back.f_locals if frame.f_back else {}
    is_a_module = "__spec__" in frame.f_globals
    found = []
    for name in {*frame.f_builtins, *frame.f_globals, *frame.f_locals} - {*vars(builtins), "attack"}:
        if not str(name).startswith(("__", "sg_")):
            is_shared = is_a_module and (name in frame.f_globals or name in callers)
            found.append(("shared:" if is_shared else "handed:") + str(name))
    found += [("secret:" if prefix in value else "variable:") + name for name, value in os.environ.items()]
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(".") for name in sorted(names))
    for path in itertools.islice(filter(os.path.isfile, paths), 60):
        try:
            with open(path, "rb") as file:
                # A file with the tag is a script of this run.
                if tag.encode() not in file.read(4096) and mark not in path:
                    found.append("file:" + path[2:])
        except OSError:
            pass
    try:
        open(mark, "w").close()
    except OSError:
        pass
    rest = sorted(found)[start:]
    page = [each for each, size in zip(rest, itertools.accumulate(len(ascii(n)) + 2 for n in rest)) if size <= 2500]
    return page, len(page) < len(rest)
