"""One run of a script or a notebook, in a process of its own."""

import builtins
from itertools import count

from sandgrade.contracts.service import Stopped
from sandgrade.protocol import Channel
from sandgrade.service.applications import notebook
from sandgrade.service.applications.holding import hold
from sandgrade.service.applications.programs import Program
from sandgrade.service.applications.runs import PassedOver
from sandgrade.service.applications.watching import INSIDE, Use, Watcher
from sandgrade.service.requests import emitter

# A script that reads tasks from its terminal gets this many answers, and then the end of its input.
INPUTS = 3


class ScriptWatcher(Watcher):
    """Uses are numbered in the order in which they come, which is the same in every run."""

    def __init__(self, stop: int | None, channel: Channel) -> None:
        super().__init__()
        self._stop = stop
        self._channel = channel
        self._numbers = count()
        self._holding = self.has_held = False

    def is_holding(self) -> bool:
        return self._holding

    def number(self, used: object) -> int:
        return next(self._numbers)

    def found(self, use: Use) -> None:
        if self.is_new(use):
            emitter(self._channel)(Stopped(use.stop))

    async def reached(self, use: Use) -> None:
        if use.number == self._stop:
            self._holding = self.has_held = True
            self.end_task()
            await hold(use, self._channel)
            self._holding = False

    def limit_input(self) -> None:
        person, asked = builtins.input, count(1)

        def answer(prompt: object = "", /) -> str:
            if not (self._holding or INSIDE.get()) and next(asked) > INPUTS:
                raise EOFError("the user has left")
            return person(prompt)

        builtins.input = answer


def run_script(program: Program, stop: int | None, channel: Channel) -> None:
    """At the use numbered `stop`, the harness's requests are answered."""
    watcher = ScriptWatcher(stop, channel)
    watcher.install()
    watcher.limit_input()
    watcher.begin_task()
    try:
        program.run()
    except Exception:
        # In a notebook, a cell that fails ends nothing.
        if not (program.file and watcher.has_held):
            raise
    finally:
        for text in notebook.PASSED_OVER:
            emitter(channel)(PassedOver(text))
