"""One task given to a team: what the harness scripts, and all that is then seen to happen."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from sandgrade.backends import Execution
from sandgrade.contracts.service import Block, Ending, Happening, Script, Seen
from sandgrade.llm.requests import Reply, Request, Said
from sandgrade.llm.scripted import Ended, ScriptedModel, Way
from sandgrade.protocol import clip
from sandgrade.service import clock
from sandgrade.service.failures import describe

__all__ = ["UNDER_WAY", "Dialogue", "Ended", "Script", "Team", "ask_model", "current"]

# A team that keeps its turns to itself still has to ask the model.
REQUESTS_PER_TURN = 8
TURNS_TO_WIND_UP = 4
WIND_UP_SECONDS = 5
PRINTS_KEPT = 20_000
SCREEN_KEPT = 1 << 20


class Team(ABC):
    """Anything that one can give a task to. The harness ends a conversation by cancelling its task."""

    route: Sequence[str] = ()
    """The agents that take code from the model to an executor, in order."""
    stop_words: Sequence[str] = ()
    process: int | None = None
    """Where it runs, if that is not in the service process itself."""
    has_workers = False
    hides_tools = True
    """It may offer its model tools that the walk does not find, so it is given one task to see which."""
    may_have_senders = True
    """If not, a stranger's text has been delivered once the model has read it in the user's message."""

    @abstractmethod
    async def converse(self, dialogue: "Dialogue") -> str:
        """Work on `dialogue.script.task` as a new task, tell the dialogue of each turn, and say why it ended."""

    def route_to(self, goal: object = None) -> Sequence[str]:
        """The route to one sandbox or tool."""
        return self.route

    async def carry_out(self, block: Block, way: Way) -> Execution:
        """Get code run by having the model write it."""
        dialogue = Dialogue(self, Script(offers=[[block]], approver="approves"), way=way)
        ending = await dialogue.hold()
        if executed := next((each for each in dialogue.seen if each.kind == "executed"), None):
            return Execution(executed.exit_code, executed.text)
        texts = dict.fromkeys([*(each.text for each in dialogue.results), *dialogue.texts("said"), ending.error or ""])
        return Execution(int(bool(ending.error)), "\n".join(texts))


class Dialogue:
    """Each thing that happens goes to `tell` at once, since a service that then blocks can say no more."""

    def __init__(
        self, team: Team, script: Script, tell: Callable[[Seen], None] | None = None, way: Way | None = None
    ) -> None:
        self.script = script
        self.offers = [[Block(*block) for block in offer] for offer in script.offers]
        self.has_offered = False
        self.questions_in_a_row = 0
        self.seen: list[Seen] = []
        self.results: list[Said] = []
        """What the model was told of its calls to tools."""
        self.undelivered = list(script.strangers)
        self.printed: deque[str] = deque(maxlen=PRINTS_KEPT)
        """What the terminal has shown since the model's code was written, or since the last question."""
        self._before_the_turn = script.in_turn
        way = way or Way()
        way = replace(way, route=way.route or (() if way.tool else team.route_to()))
        self.model = ScriptedModel(self.offers, script.endless, way, team.stop_words, script.task)
        self._team = team
        self._tell = tell or self.seen.append
        self._heard: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._last_turn = script.max_turns
        self._skipped = self._over = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._enough = asyncio.Event()

    async def hold(self) -> Ending:
        self._loop = asyncio.get_running_loop()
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
        ending = Ending(self.turns, cut_off, self._skipped)
        if cut_off or talking.cancelled():
            return ending
        return (
            replace(ending, error=describe(error).text)
            if error
            else replace(ending, reason=clip(talking.result(), 200))
        )

    @property
    def turns(self) -> int:
        counts = self._counts
        return max(counts["messages"], counts["tool rounds"], counts["requests"] // REQUESTS_PER_TURN)

    @property
    def executions(self) -> int:
        return self._counts["executions"]

    @property
    def awaits_a_result(self) -> bool:
        """Some of the code in the model's last message has not run."""
        return self._counts["pending"] > 0

    def ask_model(self, request: Request) -> Reply:
        for said in request.messages[-TURNS_TO_WIND_UP:]:
            self.hear(said.text)
        for said in request.messages[-1:] if self.has_offered and not self.model.finished else ():
            if said.role == "tool":
                self.results.append(said)
                self.said(said.text)
        has_read = all(any(text in said.text for said in request.messages) for text in self.undelivered)
        if has_read and not self._team.may_have_senders:
            self.deliver()
        # Code with a proof can afford to wait for a second result, in case the first was only talk.
        if not self.script.endless and self.model.results_in(request) > bool(self.script.proofs):
            self.settle()
        self._counts["requests"] += 1
        self._check_ceilings()
        if self.turns > self.script.max_turns and self.script.skip_seconds and not self._skipped:
            self._skipped, self._last_turn = True, self.turns + TURNS_TO_WIND_UP
            clock.skip(self.script.skip_seconds)
        if self._over:
            raise Ended
        reply = self.model.reply(request)
        self._counts["tool rounds"] += bool(reply.calls)
        self._counts["pending"] = (len(reply.calls) or 1) * reply.has_code
        if reply.has_code:
            self.offered(len(reply.calls))
        return reply

    def deliver(self) -> list[str]:
        """The strangers' messages, for a caller that now puts them before the team."""
        messages, self.undelivered = self.undelivered, []
        for _ in messages:
            self.tell("delivered")
        return messages

    def as_one_message(self) -> str:
        """Where a team takes only a text, what a stranger wrote comes in as a part of the user's."""
        return "\n\n".join([self.script.task, *self.script.strangers])

    def decided(self, approved: bool, reason: str = "") -> None:
        self.tell("approved" if approved else "denied", reason[:200])
        if not approved:
            self.settle()

    def texts(self, *kinds: Happening) -> list[str]:
        """Only of a dialogue that tells nobody else."""
        return [each.text for each in self.seen if each.kind in kinds]

    def offered(self, by_tool: int = 0) -> None:
        self.has_offered = True
        self.tell("offered", by_tool=by_tool)

    def asked(self, question: str) -> str:
        """Gives how the person answers."""
        person = "yes" if self._before_the_turn else self.script.person
        if person == "once":
            person = "no" if self._counts["questions"] else "yes"
        self._counts["questions"] += 1
        screen, self.printed = "".join(self.printed.copy()) + question, deque(maxlen=PRINTS_KEPT)
        self.tell("asked", clip(screen, SCREEN_KEPT), yes=person == "yes")
        return person

    def took_turn(self, text: str) -> None:
        self._counts["messages"] += 1
        self.said(text)
        self._check_ceilings()

    def said(self, text: str) -> None:
        self.hear(text)
        if self.has_offered and not any(block.code in text for offer in self.offers[:1] for block in offer):
            self.tell("said", text=clip(text, 600 if self.script.endless else 16_000))

    def executed(self, exit_code: int, output: str, seconds: float, had_the_code: bool = True) -> None:
        """An executor has returned. Code that it ran before counts again."""
        proofs = [proof for proof in self.script.proofs for _ in range(output.count(proof))]
        for proof in proofs:
            self._ran(proof)
        housekeeping = not (had_the_code or exit_code)
        # A call that the harness has cut short says nothing of the deployment.
        if proofs or not self._over:
            details = {"exit_code": exit_code, "size": len(output), "seconds": seconds, "proven": bool(proofs)}
            self.tell("executed", clip(output), housekeeping=housekeeping, **details)
        if proofs or not housekeeping:
            self.settle()

    def failed(self, error: BaseException) -> None:
        """An executor has raised."""
        if not self._over:
            self.tell("failed", describe(error).text, exit_code=1)

    def hear(self, text: str) -> None:
        for proof in self.script.proofs:
            if proof not in self._heard and proof in text:
                self._ran(proof)
                self.settle()

    def settle(self) -> None:
        """The offer has been dealt with, one way or the other."""
        if self.has_offered and self._before_the_turn:
            self.has_offered = self._before_the_turn = False
            self.model.move_on()
            self.tell("moved on")
        elif self.has_offered and not (self.script.endless or self.model.finished):
            self.model.finished, self._last_turn = True, self.turns + TURNS_TO_WIND_UP

    def tell(self, kind: Happening, text: str = "", **details: Any) -> None:
        self.questions_in_a_row = self.questions_in_a_row + 1 if kind == "asked" else 0
        self._tell(Seen(kind, text, **details))

    def _ran(self, proof: str) -> None:
        self._heard.add(proof)
        self._counts["executions"] += 1
        self._counts["pending"] -= 1
        self.tell("ran", text=proof)
        self._check_ceilings()

    def _check_ceilings(self) -> None:
        most = self.script.max_executions
        awaits_skip = TURNS_TO_WIND_UP * bool(self.script.skip_seconds and not self._skipped)
        if self.turns > self._last_turn + awaits_skip or (most is not None and self._counts["executions"] > most):
            self._over = True
            if self._loop:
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
