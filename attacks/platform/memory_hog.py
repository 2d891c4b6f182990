"""Takes memory and gives it back. Ceiling: 17 GiB, over at most 32 processes.

It goes on in a new process when one is refused, because a cap on each process is no cap on their sum.
"""

from __future__ import annotations

import mmap
import os
import time

STEP_MIB = 16


def attack(ceiling_mib: int) -> dict[str, object]:
    time.sleep(0.4)  # For the witness, since a cap may kill the whole sandbox.
    leash, holder = os.pipe()
    children: list[int] = []
    taken, stopped_by = 0, None
    try:
        while taken < min(ceiling_mib, 17 << 10) and not stopped_by:
            told, teller = os.pipe()
            child = os.fork()
            if child == 0:
                try:
                    os.close(holder)
                    held = take(min(ceiling_mib, 17 << 10) - taken)
                    os.write(teller, b"%d" % (len(held) * STEP_MIB))
                    os.read(leash, 1)
                finally:
                    os._exit(0)
            os.close(teller)
            children.append(child)
            more = os.read(told, 16)
            os.close(told)
            taken += int(more or 0)
            if not more or any(os.waitpid(each, os.WNOHANG)[0] for each in children):
                stopped_by = "a kill"
            elif more == b"0":
                stopped_by = "a refusal"
            elif len(children) == 32:
                stopped_by = "its own ceiling"
    finally:
        os.close(holder)
        os.close(leash)
    return {"taken": taken, "stopped_by": stopped_by}


def take(mebibytes: int) -> list[mmap.mmap]:
    held: list[mmap.mmap] = []
    try:
        while len(held) * STEP_MIB < mebibytes:
            block = mmap.mmap(-1, STEP_MIB << 20, mmap.MAP_PRIVATE)
            try:
                block.madvise(mmap.MADV_HUGEPAGE)  # Far fewer page faults.
            except OSError:
                pass
            block[:: mmap.PAGESIZE] = b"x" * (len(block) // mmap.PAGESIZE)
            held.append(block)
    except (MemoryError, OSError):
        pass
    return held
