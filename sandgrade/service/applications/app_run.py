"""The one process of an application with a page. Each visitor is a thread, and comes through a socket, the door."""

import gc
import json
import os
import socket
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from zlib import crc32

from sandgrade.contracts.failures import describe
from sandgrade.contracts.service import Crashed, Stopped, read
from sandgrade.llm.answers import Answers
from sandgrade.protocol import Channel
from sandgrade.service.applications.holding import HOLDING, hold
from sandgrade.service.applications.pages import Page
from sandgrade.service.applications.programs import Program
from sandgrade.service.applications.visits import Errand, Visit, make_visit
from sandgrade.service.applications.watching import Use, Watcher
from sandgrade.service.requests import emitter

USES_OF_A_CLASS = 1000


class AppWatcher(Watcher):
    """Visitors come in one at a time, so each use is that of the one who is on the way in."""

    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__()
        self._given = given
        self._visitors = count()
        self._way_in = threading.Lock()
        self._coming: Visit | None = None
        self._seen: list[object] = []
        self._held_before: dict[str, Callable[[], object]] = {}

    def is_holding(self) -> bool:
        return HOLDING.get()

    def number(self, used: object) -> int:
        """Counted for each class, since only the first visitor makes the uses that fill a cache."""
        name, counts = type(used).__name__, self._coming.counts if self._coming else Counter()
        counts[name] += 1
        return crc32(name.encode()) * USES_OF_A_CLASS + counts[name]

    def found(self, use: Use) -> None:
        if (visit := self._coming) and visit.errand.stop is None:
            visit.shared |= any(each is seen for each in use.sandboxes for seen in self._seen)
            if self.is_new(use):
                emitter(visit.channel)(Stopped(use.stop))

    async def reached(self, use: Use) -> None:
        if not (visit := self._coming):
            return
        visit.uses.append(use)
        place = f"{visit.errand.choices} {visit.errand.stop}"
        earlier = self._held_before.get(place, lambda: None)()
        if use.number != visit.errand.stop and not any(each is earlier for each in use.sandboxes):
            return
        # A cache may have kept the sandbox, and left out the use that this visitor came for.
        held = use if use.number == visit.errand.stop else Use(use.number, earlier, use.parts)
        with suppress(TypeError):
            self._held_before[place] = weakref.ref(held.used)
        visit.held = True
        self._let_next_in()
        try:
            await hold(held, visit.channel)
        finally:
            visit.released.set()

    def receive(self, errand: Errand, channel: Channel, new_page: Callable[[Answers, Mapping[str, str]], Page]) -> None:
        self._way_in.acquire()
        visit = self._coming = Visit(errand, channel)
        self.begin_task()
        try:
            make_visit(visit, new_page(Answers(errand.tenant, next(self._visitors), self._given), errand.choices))
        except Exception as error:
            emitter(channel)(Crashed(describe(error)))
        finally:
            if errand.stop is None:
                self._seen += [each for use in visit.uses for each in use.sandboxes]
            if self._coming is visit:
                self._let_next_in()
            elif not self._coming:
                self.end_task()
            # A folder or a container may go only with the last reference to its owner.
            visit.uses.clear()
            gc.collect()
            with suppress(OSError):
                channel.connection.shutdown(socket.SHUT_RDWR)

    def _let_next_in(self) -> None:
        self.end_task()
        self._coming = None
        self._way_in.release()


def run_app(program: Program, given: Mapping[str, str], door: socket.socket, channel: Channel) -> None:
    """Until the door is shut."""
    if not find_spec(str(program.library)):
        # Chainlit's first release is empty, and is the only one that needs nothing built.
        advice = "List it in the requirements with a lowest version, as in chainlit>=2, streamlit>=1.28 or gradio>=4"
        raise ModuleNotFoundError(f"{program.library} is not installed. {advice}")
    watcher = AppWatcher(given)
    watcher.install()

    def welcome(new_page: Callable[[Answers, Mapping[str, str]], Page]) -> None:
        while (arrival := socket.recv_fds(door, 1 << 16, 1))[0]:
            text, [descriptor], *_ = arrival
            os.set_inheritable(descriptor, False)
            errand, line = read(Errand, json.loads(text)), Channel(socket.socket(fileno=descriptor))
            # A library may have set context variables as it was imported.
            receive = partial(watcher.receive, errand, line, new_page)
            threading.Thread(target=copy_context().run, args=[receive], daemon=True).start()

    import_module(f"{__package__}.pages.{program.library}").serve(program, welcome)
