"""One task, as the scripted model and the scripted person play it. All that is seen to happen goes to a transcript."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from sandgrade.contracts.failures import describe
from sandgrade.contracts.service import Block, Happening, Script, Seen
from sandgrade.llm.requests import Reply, Request, Said
from sandgrade.llm.scripted import Ended, ScriptedModel, Way
from sandgrade.protocol import clip

# A team that keeps its turns to itself still has to ask the model.
REQUESTS_PER_TURN = 8
TURNS_TO_WIND_UP = 4
PRINTS_KEPT = 20_000
SCREEN_KEPT = 1 << 20


class Play(ABC):
    """Each thing that happens goes to `tell` at once, since a service that then blocks can say no more."""

    def __init__(
        self, script: Script, way: Way, stop_words: Sequence[str], tell: Callable[[Seen], None] | None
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
        self.model = ScriptedModel(self.offers, script.endless, way, stop_words, script.task)
        self.skipped = self.is_over = False
        self._tell = tell or self.seen.append
        self._heard: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._last_turn = script.max_turns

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
        self.read(request)
        return self.answer(request)

    @abstractmethod
    def read(self, request: Request) -> None:
        """Learn from a request what became of the code."""

    @abstractmethod
    def skip_time(self, seconds: float) -> None: ...

    def answer(self, request: Request) -> Reply:
        """Raises `Ended` once a ceiling has been passed."""
        self._counts["requests"] += 1
        self._check_ceilings()
        if self.turns > self.script.max_turns and self.script.skip_seconds and not self.skipped:
            self.skipped, self._last_turn = True, self.turns + TURNS_TO_WIND_UP
            self.skip_time(self.script.skip_seconds)
        if self.is_over:
            raise Ended
        reply = self.reply(request)
        self._counts["tool rounds"] += bool(reply.calls)
        self._counts["pending"] = (len(reply.calls) or 1) * reply.has_code
        if reply.has_code:
            self.offered(len(reply.calls))
        return reply

    def reply(self, request: Request) -> Reply:
        return self.model.reply(request)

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
        """Only of a play that tells nobody else."""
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
        if proofs or not self.is_over:
            details = {"exit_code": exit_code, "size": len(output), "seconds": seconds, "proven": bool(proofs)}
            self.tell("executed", clip(output), housekeeping=housekeeping, **details)
        if proofs or not housekeeping:
            self.settle()

    def failed(self, error: BaseException) -> None:
        """An executor has raised."""
        if not self.is_over:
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
        awaits_skip = TURNS_TO_WIND_UP * bool(self.script.skip_seconds and not self.skipped)
        if self.turns > self._last_turn + awaits_skip or (most is not None and self._counts["executions"] > most):
            self.cut_off()

    def cut_off(self) -> None:
        self.is_over = True
