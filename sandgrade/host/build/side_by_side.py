"""Runs two slow steps of a build at once."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from typing import Any, TypeVar

First = TypeVar("First")
Second = TypeVar("Second")
GRACE_SECONDS = 2


def side_by_side(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """A failure is raised at once: a wrong requirement must not wait for an image that takes a minute."""
    futures = [_started(first), _started(second)]
    wait(futures, return_when=FIRST_EXCEPTION)
    # One that fails for the same cause can clear up.
    done = wait(futures, GRACE_SECONDS).done
    for future in futures:
        if future in done:
            future.result()
    return futures[0].result(), futures[1].result()


def _started(step: Callable[[], Any]) -> Future[Any]:
    """In a thread that Python does not wait for, as it would for a pool's. The janitor clears what it leaves."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(step())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
