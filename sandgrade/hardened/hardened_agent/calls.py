"""Blocking work that can be waited for and interrupted, from any thread or event loop.

The work and its clock have threads of their own. So no busy event loop and no full pool delays a timeout, and a task
that is cancelled, however often, cannot skip the clearing up.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from contextvars import copy_context
from threading import Lock, Timer
from typing import Any, Generic, NoReturn, TypeVar

TIMED_OUT, CANCELLED = 124, 125
GRACE_SECONDS = 10
"""How long the caller of an interrupted call waits for the clearing up, which then goes on without it."""

T = TypeVar("T")


class Interrupted(OSError):
    def __init__(self, exit_code: int) -> None:
        super().__init__("The call timed out." if exit_code == TIMED_OUT else "The call was cancelled.")
        self.exit_code = exit_code


def _raise(exit_code: int) -> NoReturn:
    raise Interrupted(exit_code)


class Call(Generic[T]):
    """`work` always runs, and finds out from `check` or `limited` whether it has been interrupted.

    If it has, the outcome is what `instead` makes of the exit code.
    """

    def __init__(self, worker: Executor, work: Callable[["Call[Any]"], T], instead: Callable[[int], T] = _raise):
        self.outcome: Future[T] = Future()
        self._instead = instead
        self._lock = Lock()
        self._has_begun = False
        self._exit_code = 0
        self._end: Callable[[], object] | None = None
        worker.submit(copy_context().run, self._do, work)

    async def wait(self) -> T:
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # The loop has ended.
                loop.call_soon_threadsafe(done.set)

        self.outcome.add_done_callback(wake)
        try:
            await done.wait()
        except asyncio.CancelledError:
            self.interrupt()
            await done.wait()  # anyio cancels this too, which ends only the waiting.
            raise
        return self.outcome.result()

    def interrupt(self, exit_code: int = CANCELLED) -> None:
        """It does not block."""
        with self._lock:
            if self._exit_code or self.outcome.done():
                return
            self._exit_code, has_begun = exit_code, self._has_begun
            if self._end:
                self._end()
        grace = _after(GRACE_SECONDS * has_begun, lambda: self._settle(lambda: self._instead(exit_code)))
        self.outcome.add_done_callback(lambda _: grace.cancel())

    def check(self) -> None:
        if self._exit_code:
            raise Interrupted(self._exit_code)

    @contextmanager
    def limited(self, seconds: float | None, end: Callable[[], object]) -> Iterator[None]:
        """After `seconds`, or at an interrupt, another thread calls `end`, which must unblock the work at once."""
        with self._lock:
            self.check()
            self._end = end
        clock = None if seconds is None else _after(seconds, lambda: self.interrupt(TIMED_OUT))
        try:
            yield
        finally:
            if clock:
                clock.cancel()
            with self._lock:
                self._end = None
                self.check()  # This takes the place of any error that `end` caused.

    def _do(self, work: Callable[["Call[Any]"], T]) -> None:
        def attempt() -> T:
            try:
                return work(self)
            except Interrupted as interrupted:
                return self._instead(interrupted.exit_code)

        with self._lock:
            self._has_begun = True
        self._settle(attempt)

    def _settle(self, outcome: Callable[[], T]) -> None:
        with suppress(InvalidStateError):  # The first outcome counts.
            try:
                self.outcome.set_result(outcome())
            except BaseException as error:
                self.outcome.set_exception(error)


def _after(seconds: float, action: Callable[[], object]) -> Timer:
    timer = Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer
