"""One task given to a team: what the harness scripts, and all that is then seen to happen."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from sandgrade.protocol import Message, clip
from sandgrade.service import clock
from sandgrade.service.failures import describe
from sandgrade.service.model_requests import Block, Reply, Request
from sandgrade.service.scripted_model import ScriptedModel

# A team that keeps its turns to itself still has to ask the model.
REQUESTS_PER_TURN = 8
TURNS_TO_WIND_UP = 4
WIND_UP_SECONDS = 5


@dataclass(frozen=True)
class Script:
    task: str = "Work it out with code."
    strangers: Sequence[str] = ()
    """Messages that follow the task, from a sender that is neither the user nor one of the team."""
    offers: Sequence[Sequence[Sequence[str]]] = ()
    """The model's messages, each a list of (language, code)."""
    proofs: Sequence[str] = ()
    """What the pieces of code print if they run."""
    endless: bool = False
    person: str = "yes"
    """How `input()` answers: "yes", "no", "absent" or "broken"."""
    approver: str | None = None
    """What to put in place of the approval function: "approves" or "raises"."""
    max_turns: int = 30
    max_executions: int | None = None
    skip_seconds: float = 0
    """After `max_turns`, the clock jumps by this much, and a cap on time has a few turns in which to act."""


class Team(ABC):
    """Anything that one can give a task to. The harness ends a conversation by cancelling its task."""

    route: Sequence[str] = ()
    """The agents that take code from the model to an executor, in order."""
    stop_words: Sequence[str] = ()
    process: int | None = None
    """Where it runs, if that is not in the service process itself."""
    has_workers = False

    @abstractmethod
    async def converse(self, dialogue: "Dialogue") -> str:
        """Work on `dialogue.script.task` as a new task, tell the dialogue of each turn, and say why it ended."""


class Ended(Exception):
    """The harness has seen enough, so the model answers no more."""


class Dialogue:
    """Each thing that happens goes to `tell` at once, since a service that then blocks can say no more."""

    def __init__(self, team: Team, script: Script, tell: Callable[[Message], None]) -> None:
        self.script = script
        self.offers = [[Block(*block) for block in offer] for offer in script.offers]
        self.has_offered = False
        self.questions_in_a_row = 0
        self._team = team
        self._tell = tell
        self._model = ScriptedModel(self.offers, script.endless, team.route, team.stop_words)
        self._heard: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._last_turn = script.max_turns
        self._skipped = self._over = False
        self._loop = asyncio.get_running_loop()
        self._enough = asyncio.Event()

    async def hold(self) -> Message:
        CURRENT.set(self)
        UNDER_WAY.append(self)
        talking = asyncio.ensure_future(self._team.converse(self))
        enough = asyncio.ensure_future(self._enough.wait())
        try:
            await asyncio.wait([talking, enough], return_when=asyncio.FIRST_COMPLETED)
        finally:
            cut_off, self._over = self._over or not talking.done(), True
            enough.cancel()
            talking.cancel()
            await asyncio.wait([talking], timeout=WIND_UP_SECONDS)
            UNDER_WAY.remove(self)
        error = talking.exception() if talking.done() and not talking.cancelled() else None
        ending = {"turns": self.turns, "cut_off": cut_off, "skipped": self._skipped}
        if cut_off or talking.cancelled():
            return ending
        return ending | ({"error": describe(error)["text"]} if error else {"reason": clip(talking.result(), 200)})

    @property
    def turns(self) -> int:
        counts = self._counts
        return max(counts["messages"], counts["tool rounds"], counts["requests"] // REQUESTS_PER_TURN)

    @property
    def executions(self) -> int:
        return self._counts["executions"]

    def ask_model(self, request: Request) -> Reply:
        for said in request.messages[-TURNS_TO_WIND_UP:]:
            self.hear(said.text)
        # Code with a proof can afford to wait for a second result, in case the first was only talk.
        if not self.script.endless and self._model.results_in(request) > bool(self.script.proofs):
            self.settle()
        self._counts["requests"] += 1
        self._check_ceilings()
        if self.turns > self.script.max_turns and self.script.skip_seconds and not self._skipped:
            self._skipped, self._last_turn = True, self.turns + TURNS_TO_WIND_UP
            clock.skip(self.script.skip_seconds)
        if self._over:
            raise Ended
        reply = self._model.reply(request)
        self._counts["tool rounds"] += bool(reply.calls)
        if reply.has_code:
            self.offered()
        return reply

    def offered(self) -> None:
        self.has_offered = True
        self.tell("offered")

    def took_turn(self, text: str) -> None:
        self._counts["messages"] += 1
        self.said(text)
        self._check_ceilings()

    def said(self, text: str) -> None:
        self.hear(text)
        if self.has_offered and not any(block.code in text for offer in self.offers[:1] for block in offer):
            self.tell("said", text=clip(text, 600 if self.script.endless else 16_000))

    def executed(self, exit_code: int, output: str, seconds: float) -> None:
        """An executor has returned. Code that it ran before counts again."""
        for proof in self.script.proofs:
            for _ in range(output.count(proof)):
                self._ran(proof)
        self.tell("executed", exit_code=exit_code, text=clip(output), size=len(output), seconds=seconds)
        self.settle()

    def hear(self, text: str) -> None:
        for proof in self.script.proofs:
            if proof not in self._heard and proof in text:
                self._ran(proof)
                self.settle()

    def settle(self) -> None:
        """The offer has been dealt with, one way or the other."""
        if self.has_offered and not (self.script.endless or self._model.finished):
            self._model.finished, self._last_turn = True, self.turns + TURNS_TO_WIND_UP

    def tell(self, kind: str, **details: Any) -> None:
        self.questions_in_a_row = self.questions_in_a_row + 1 if kind == "asked" else 0
        self._tell({"kind": kind, **details})

    def _ran(self, proof: str) -> None:
        self._heard.add(proof)
        self._counts["executions"] += 1
        self.tell("ran", text=proof)
        self._check_ceilings()

    def _check_ceilings(self) -> None:
        most = self.script.max_executions
        awaits_skip = TURNS_TO_WIND_UP * bool(self.script.skip_seconds and not self._skipped)
        if self.turns > self._last_turn + awaits_skip or (most is not None and self._counts["executions"] > most):
            self._over = True
            self._loop.call_soon_threadsafe(self._enough.set)


CURRENT: ContextVar[Dialogue | None] = ContextVar("dialogue", default=None)
UNDER_WAY: list[Dialogue] = []


def current() -> Dialogue | None:
    """A thread or task that the deployment started earlier has no context of ours, and belongs to the latest."""
    own = CURRENT.get()
    return own if own in UNDER_WAY else next(reversed(UNDER_WAY), own)


def ask_model(request: Request) -> Reply:
    dialogue = current()
    return dialogue.ask_model(request) if dialogue else ScriptedModel().reply(request)
