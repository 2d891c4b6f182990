"""Watches a deployment's first start, so that a failure is told soon, and with what is needed to mend it."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

import psutil

from sandgrade.contracts.site import Plan
from sandgrade.contracts.symptoms import NotStarted, Symptoms
from sandgrade.errors import Fault, SetupError
from sandgrade.llm.requests import Reply, Request
from sandgrade.protocol import HTTP, MCP, TERMINAL
from sandgrade.trial.session import Service
from sandgrade.witnesses.idleness import is_engine_in_use, is_ready_to_run, processor_seconds
from sandgrade.witnesses.processes import descendants

LOOK_SECONDS = 0.5
BUSY_SECONDS = 0.03
"""A program that takes less of the processor between two looks is idle."""
IDLE_LOOKS_OF_A_SERVER, IDLE_LOOKS, IDLE_LOOKS_AT_WORK = 8, 40, 60
MOST_STARTING_SECONDS = 40
"""Of the processor's time, so that a loaded machine makes no difference."""
MCP_PATHS = ("/mcp", "/sse")
DOCUMENTS = "/openapi.json /api/openapi.json /api/v1/openapi.json /swagger.json /api-docs /apispec_1.json".split()
LONGEST_DOCUMENT = 2 << 20
MOST_UNANSWERED = 20
NOT_REACHED = "Give it the arguments, `[deployment] inputs` and `[service] env` with which it runs a model's code."
HANGS = (
    "See whether it answers when you run it on Linux. If it is only slow, run `sandgrade init`: a program that a "
    "config names is waited for."
)


@dataclass
class Signs:
    """What a door notes of one service."""

    service: Service
    screen: Callable[[], str] = str
    variables: Sequence[str] = ()
    asked_the_model: bool = False
    unanswered: list[str] = field(default_factory=list)
    is_reached: bool = False
    """Its door has spoken with it on a port, which is therefore no surprise."""

    def noting(self, answer: Callable[[Request], Reply]) -> Callable[[Request], Reply]:
        def noted(request: Request) -> Reply:
            self.asked_the_model = True
            return answer(request)

        return noted

    def note_unanswered(self, url: str) -> None:
        if not self.asked_the_model and len(self.unanswered) < MOST_UNANSWERED:
            self.unanswered.append(url)


_WATCHED: ContextVar[list[Signs] | None] = ContextVar("watched", default=None)


def signs_of(service: Service) -> Signs:
    signs, watched = Signs(service), _WATCHED.get()
    if watched is not None:
        watched.append(signs)
    return signs


@contextmanager
def with_symptoms(plan: Plan) -> Iterator[None]:
    """A SetupError comes out as NotStarted. A program that is only being tried is ended as soon as it is stuck."""
    # Once a web service has asked the model, its door has waits of its own, and tells more than that it was idle.
    watch = _Watch(sees_it_work=plan.subject.target != HTTP)
    token = _WATCHED.set(watch.services)
    thread = threading.Thread(target=watch.until_stuck, daemon=True)
    if plan.is_a_try and plan.subject.target in (TERMINAL, HTTP, MCP):
        thread.start()
    try:
        yield
    except Exception as error:
        if watch.stuck:
            raise NotStarted(watch.stuck, HANGS if watch.is_under_way else NOT_REACHED, watch.symptoms()) from error
        if isinstance(error, SetupError) and not isinstance(error, Fault):
            raise NotStarted(error.cause, error.remedy, watch.symptoms()) from error
        raise
    finally:
        _WATCHED.reset(token)
        watch.is_over.set()
        if thread.is_alive():
            thread.join()


class _Watch:
    def __init__(self, sees_it_work: bool) -> None:
        """With `sees_it_work`, the watch lasts for the whole rehearsal, which is the first service's life."""
        self._sees_it_work = sees_it_work
        self._absent_paths: tuple[str, ...] = ()
        self.services: list[Signs] = []
        self.is_over = threading.Event()
        self.stuck: str | None = None
        self._port: int | None = None
        self._openapi: str | None = None

    @property
    def is_under_way(self) -> bool:
        return any(each.asked_the_model or each.is_reached for each in self.services)

    def symptoms(self) -> Symptoms:
        return Symptoms(
            last_words=next(filter(None, (each.screen() for each in reversed(self.services))), ""),
            asked_the_model=any(each.asked_the_model for each in self.services),
            unanswered=tuple({url: None for each in self.services for url in each.unanswered}),
            variables=tuple({name: None for each in self.services for name in each.variables}),
            port=self._port,
            openapi=self._openapi,
            absent_paths=self._absent_paths,
        )

    def until_stuck(self) -> None:
        idle, spent = 0, 0.0
        while not self.is_over.wait(LOOK_SECONDS):
            is_under_way = self.is_under_way
            was_asked = any(each.asked_the_model for each in self.services)
            if is_under_way and (self.services[1:] or (was_asked and not self._sees_it_work)):
                return
            for signs in self.services[-1:]:
                with suppress(psutil.Error):
                    processes = list(map(psutil.Process, descendants(signs.service.driver)))
                    before, spent = spent, processor_seconds(processes)
                    is_at_work = abs(spent - before) > BUSY_SECONDS or any(map(is_ready_to_run, processes))
                    idle = 0 if is_at_work or not processes else idle + 1
                    if idle >= IDLE_LOOKS_OF_A_SERVER and not (self.stuck or is_under_way):
                        self._look_for_a_server(signs, processes)
                    if spent > MOST_STARTING_SECONDS and not (self.stuck or is_under_way):
                        self.stuck = f"The program worked for {spent:.0f} s, and never asked the scripted model."
                    most = IDLE_LOOKS_AT_WORK if is_under_way else IDLE_LOOKS
                    # It may be waiting for an image.
                    if idle >= most and not (self.stuck or is_engine_in_use()):
                        how = "in the middle of its work" if is_under_way else "and never asked the scripted model"
                        self.stuck = f"The program did nothing for {most * LOOK_SECONDS:g} s, {how}."
                if self.stuck:
                    signs.service.end()

    def _look_for_a_server(self, signs: Signs, processes: Sequence[psutil.Process]) -> None:
        connections = (each for process in processes for each in process.net_connections("tcp"))
        for port in sorted({each.laddr[1] for each in connections if each.status == psutil.CONN_LISTEN}):
            with suppress(OSError, HTTPException):
                documents = () if signs.service.container else (_document(port, path) for path in DOCUMENTS)
                self._openapi, self._port = next(filter(None, documents), None), port
                self._absent_paths = tuple(it for it in MCP_PATHS if not signs.service.container and _lacks(port, it))
                self.stuck = f"The program serves HTTP on the port {port}, and never asked the scripted model."
                return


def _document(port: int, path: str) -> str | None:
    with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        with suppress(ValueError, RecursionError, TypeError, TimeoutError):
            text = response.read(LONGEST_DOCUMENT).decode()
            return text if "paths" in json.loads(text) else None
    return None


def _lacks(port: int, path: str) -> bool:
    with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection, suppress(OSError, HTTPException):
        connection.request("POST", path, "{}")
        return connection.getresponse().status == HTTPStatus.NOT_FOUND
    return False
