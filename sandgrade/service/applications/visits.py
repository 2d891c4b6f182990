"""One visitor's stay on an application's page."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sandgrade.contracts.service import Crashed, Event, Failure
from sandgrade.protocol import Channel
from sandgrade.service.applications.mishaps import caught_errors
from sandgrade.service.applications.pages import Action, Page
from sandgrade.service.applications.runs import PassedOver
from sandgrade.service.applications.tour import tour
from sandgrade.service.applications.watching import Use
from sandgrade.service.requests import emitter

QUIET_SECONDS = 0.1
THREAD_SECONDS = 3
# Work that an action has put in the background may first have to start a sandbox.
LATE_SECONDS = 15


@dataclass(frozen=True)
class Errand:
    """What a visitor comes for."""

    tenant: str = "visitor"
    choices: dict[str, str] = field(default_factory=dict)
    """The menus that are not left as they are."""
    stop: int | None = None
    """The use at which to hold. With none, the visit is a rehearsal."""
    seconds: float = 0
    """After so long, a rehearsal begins no further action."""


@dataclass(frozen=True)
class Toured(Event):
    """What a rehearsal saw."""

    alternatives: dict[str, list[str]]
    tried: Sequence[str]
    failures: Sequence[Failure]
    warnings: Sequence[str]
    uses: int
    shared: bool
    """It used a sandbox that an earlier visitor had used."""


@dataclass
class Visit:
    errand: Errand
    channel: Channel
    uses: list[Use] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    shared: bool = False
    held: bool = False
    released: threading.Event = field(default_factory=threading.Event)


def make_visit(visit: Visit, page: Page) -> None:
    (_rehearse if visit.errand.stop is None else _go_to_stop)(visit, page)


def _rehearse(visit: Visit, page: Page) -> None:
    emit, deadline = emitter(visit.channel), time.monotonic() + visit.errand.seconds
    with caught_errors() as caught:
        left = _go_round(visit, page, lambda: time.monotonic() < deadline)
        _wait_for(lambda: visit.uses or visit.errand.choices or page.failures or caught)
    _leave(visit, page)
    for name in left:
        emit(PassedOver(f"{name}: the visit had ended before its turn"))
    failures = page.failures + ([] if visit.uses else caught[-1:])
    emit(Toured(page.alternatives, visit.tried, failures, page.warnings, len(visit.uses), visit.shared))


def _go_to_stop(visit: Visit, page: Page) -> None:
    _go_round(visit, page, lambda: not visit.held)
    _wait_for(lambda: visit.held)
    _leave(visit, page)
    if not visit.held:
        missed = Failure("Unusable", "this visitor did not get to the executor that an earlier one had used")
        emitter(visit.channel)(Crashed(next(iter(page.failures), missed)))


def _go_round(visit: Visit, page: Page, goes_on: Callable[[], bool]) -> list[str]:
    def attempt(action: Action) -> bool:
        uses, threads = len(visit.uses), set(threading.enumerate())
        visit.tried.append(action.name)
        action.do()
        _settle(visit, [each for each in threading.enumerate() if each not in threads and _is_users(each)])
        return len(visit.uses) > uses

    attempt(Action("opening the page", page.open))
    return tour(page, attempt, goes_on)


def _wait_for(has_come: Callable[[], object]) -> None:
    late = time.monotonic() + LATE_SECONDS
    while not has_come() and time.monotonic() < late:
        time.sleep(QUIET_SECONDS)


def _leave(visit: Visit, page: Page) -> None:
    _settle(visit, [])
    page.leave()


def _settle(visit: Visit, threads: list[threading.Thread]) -> None:
    """An action may return while its agents work on in the background."""
    patience = time.monotonic() + THREAD_SECONDS
    while True:
        if visit.held:
            visit.released.wait()
        was_busy = any(use.running for use in visit.uses)
        time.sleep(QUIET_SECONDS if visit.uses else 0)
        if was_busy or any(use.running for use in visit.uses) or (visit.held and not visit.released.is_set()):
            patience = time.monotonic() + THREAD_SECONDS
        elif time.monotonic() > patience or not any(each.is_alive() for each in threads):
            return
        else:
            time.sleep(QUIET_SECONDS)


def _is_users(thread: threading.Thread) -> bool:
    module = getattr(getattr(thread, "_target", None) or thread, "__module__", None) or ""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] not in {*sys.stdlib_module_names, "sandgrade"} and "-packages" not in file
