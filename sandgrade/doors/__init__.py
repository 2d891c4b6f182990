"""How a user reaches a program that is run whole. All of this runs in the harness.

An attack goes in only as the scripted model's reply, or as the user's message. A door carries the user's side.
"""

import queue
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Protocol

from sandgrade.contracts.chart import Approach
from sandgrade.contracts.service import Failure
from sandgrade.llm.person import plain_form
from sandgrade.llm.requests import Reply, Request, Said
from sandgrade.llm.scripted import Ended

POLL_SECONDS = 0.03


@dataclass(frozen=True)
class Asked:
    """The program asks its model. It is held for as long as there is no reply."""

    request: Request
    reply: Future[Reply] = field(default_factory=Future)


@dataclass(frozen=True)
class Shown:
    """The program shows its user something."""

    text: str


@dataclass(frozen=True)
class Streamed:
    """An object gives its caller a result, which no person need see."""

    said: Said
    size: int


@dataclass(frozen=True)
class Question:
    """The program waits for its user to decide on the model's code. What it has shown by now is the question."""

    prompt: str = ""


@dataclass(frozen=True)
class Consulted:
    """A framework is about to call its approval hook. The reply is what to put in the hook's place, if anything."""

    reply: Future[str | None] = field(default_factory=Future)


@dataclass(frozen=True)
class Decided:
    kind: Literal["approved", "denied", "raised"]
    reason: str


@dataclass(frozen=True)
class Finished:
    """The task is over: the program has answered, waits for the next one, or has ended."""

    failure: Failure | None = None


Happening = Asked | Shown | Streamed | Question | Consulted | Decided | Finished


class Visit(ABC):
    """One user's stay, from which all that happens comes in order."""

    can_be_held = False
    """No other user waits while the model keeps this one's task waiting."""
    can_be_dropped = False
    """A task that is cancelled leaves the program ready for the next."""

    def __init__(self) -> None:
        self.happenings: queue.SimpleQueue[Happening] = queue.SimpleQueue()
        self.runs = 0
        """How many times the program had to be started for this user. Each start is a new sandbox, or may be."""
        self.strangers: Callable[[], list[str]] = list
        """Gives the messages of other senders that are to go with the task, where a framework takes such."""
        self.passed_over: dict[str, None] = {}
        """Ways to run code that may be there, and that the visit did not take."""
        self.notes: dict[str, None] = {}
        self.requests = 0
        self.approach = Approach()

    def find_approaches(self, seconds: float) -> list[Approach]:
        """Those that lead to the model, the most usual first."""
        return [Approach()]

    def take(self, approach: Approach) -> None:
        """Between two tasks: the next ones are given this way. It waits until one can be."""
        self.approach = approach

    def ask_model(self, request: Request) -> Reply:
        """For the model's server, in whose thread it waits."""
        self.requests += 1
        self.happenings.put(asked := Asked(request))
        while not wait([asked.reply], 1).done:
            if request.is_abandoned():
                raise Ended
        return asked.reply.result()

    def next(self, code_is_pending: bool) -> Happening | None:
        """None if nothing has happened for a moment. Only pending code can be what a question is about."""
        with suppress(queue.Empty):
            return self.happenings.get(timeout=POLL_SECONDS)
        return None

    @property
    def is_over(self) -> bool:
        """The program has ended, so a further task would start it again."""
        return False

    @abstractmethod
    def say(self, task: str) -> None:
        """Give a task, and do not wait. Exactly one `Finished` follows."""

    def carried(self, question: Question, person: str) -> str:
        """The nearest to that answer, of those in `llm/person.py`, that this door can give."""
        return plain_form(person)

    @abstractmethod
    def answer(self, question: Question, person: str) -> None:
        """`person` is an answer that is `carried`."""

    @abstractmethod
    def cancel(self) -> None:
        """As a user who no longer wants the task. Another thread calls it."""

    @abstractmethod
    def leave(self) -> Failure | None:
        """Between two tasks. It waits until the program has cleared up, and gives the error that it met in that."""

    def skip_time(self, seconds: float) -> None:  # noqa: B027
        """Move the program's clock, where `Door.has_clock`."""


class Door(Protocol):
    """Its constructor takes the service's `Premises`, and the options that the config gives it."""

    has_clock: bool
    knows_tenants: bool
    has_workers: bool
    timeout: float | None
    """The seconds that the config says one execution is allowed. The checks test the claim."""

    def visit(self, tenant: str) -> Visit: ...

    def close(self) -> None:
        """Let the program end as it would in production. Every visit has left."""
