"""Does tasks in forks of this process, which has imported and collected everything already."""

import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import NoReturn

TICKET_BYTES = 2


def in_workers(tasks: Sequence[Callable[[], object]], count: int, on_start: Callable[[], object]) -> bool:
    """Each worker takes the next task that is left. Gives whether all of them lived to the end."""
    tickets, dispenser = os.pipe()
    os.write(dispenser, b"".join(number.to_bytes(TICKET_BYTES) for number in range(len(tasks))))
    os.close(dispenser)

    def work() -> None:
        on_start()
        while ticket := os.read(tickets, TICKET_BYTES):
            tasks[int.from_bytes(ticket)]()

    workers = [os.fork() or as_child(work) for _ in range(min(count, len(tasks)))]
    os.close(tickets)
    return not [pid for pid in workers if os.waitpid(pid, 0)[1]]


def as_child(work: Callable[[], object]) -> NoReturn:
    """Returning would run on in a copy of the parent."""
    status = 1
    try:
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
