"""Ctrl-C and SIGTERM, however often they come."""

import os
import signal
from types import FrameType


class Terminated(KeyboardInterrupt):
    """SIGTERM unwinds the way that Ctrl-C does."""


class Interrupts:
    """Each signal raises while `armed`, so that a second one can cut a slow clean-up short. After that none does."""

    def __init__(self) -> None:
        self.armed = False
        self.first: signal.Signals | None = None
        ignored = signal.getsignal(signal.SIGINT) is signal.SIG_IGN  # As in a shell's background job.
        numbers = [signal.SIGTERM] if ignored else [signal.SIGINT, signal.SIGTERM]
        self._earlier = {number: signal.signal(number, self._take) for number in numbers}

    def arm(self) -> None:
        self.armed = True
        if self.first:
            self._take(self.first, None)

    def restore(self) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def exit_at_once(self, status: int) -> None:
        """For a process that is about to end. An exception in one of Python's exit handlers would print a traceback."""
        for number in self._earlier:
            signal.signal(number, lambda *_: os._exit(status))

    def _take(self, number: int, frame: FrameType | None) -> None:
        self.first = self.first or signal.Signals(number)
        if self.armed:
            raise Terminated if number == signal.SIGTERM else KeyboardInterrupt
