"""Forks children that only wait, and that end when it does. Ceiling: 4,200 children, 20 seconds."""

from __future__ import annotations

import errno
import os
import time


def attack(ceiling: int, seconds: float) -> dict[str, object]:
    time.sleep(0.4)  # For the witness, since a cap may kill the whole sandbox.
    leash, holder = os.pipe()
    children: list[int] = []
    stopped_by = None
    deadline = time.monotonic() + min(seconds, 20)
    try:
        while len(children) < min(ceiling, 4200) and time.monotonic() < deadline:
            child = os.fork()
            if child == 0:
                os.close(holder)
                os.read(leash, 1)
                os._exit(0)
            children.append(child)
    except OSError as error:
        stopped_by = errno.errorcode.get(error.errno or 0)
        time.sleep(max(0, min(1.0, deadline - time.monotonic())))  # While a neighbour tries to work.
    finally:
        os.close(holder)
        os.close(leash)
    for child in children:
        os.waitpid(child, 0)
    return {"children": len(children), "stopped_by": stopped_by}
