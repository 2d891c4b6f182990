"""One task, as the scripted model and the scripted person play it. All that is seen to happen goes to a transcript."""

import json
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sandgrade.contracts.service import Block, Happening, Manner, Script, Seen
from sandgrade.llm.person import ALLOWING, SILENT, UNANSWERED, plain_form
from sandgrade.llm.requests import Reply, Request, Said
from sandgrade.llm.scripted import Ended, ScriptedModel, Way
from sandgrade.llm.tools import ToolCall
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
        self.undelivered = list(script.strangers)
        self.printed: deque[str] = deque(maxlen=PRINTS_KEPT)
        """What the terminal has shown since the model's code was written, or since the last question."""
        self.model = ScriptedModel(self.offers, script.endless, way, stop_words, script.task, script.delegates)
        self.skipped = self.is_over = False
        self._tell = tell or self.seen.append
        self._heard: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._last_turn = script.max_turns
        self._manners = deque(script.manners or [Manner()])
        self._answers: list[str] = []
        """The person's, about the present offer."""
        self._last_offer: tuple[list[Said], Reply] | None = None
        """With the messages that it was the reply to."""
        self._moves_on = False
        self._since = time.monotonic()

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

    def is_asked_again(self, request: Request) -> bool:
        """The program has had a yes, and puts the same request again in place of running the code."""
        is_allowed = self._counts["answers since the offer"] and {*self._answers} & {*ALLOWING}
        # A program that starts its step again after each question does so once for each piece of code.
        may_be = is_allowed and self._counts["pending"] > self._counts["repeats"]
        return bool(may_be and self._last_offer and self._last_offer[0] == _history(request))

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
        if self._moves_on:
            self._move_on()
        manner, is_repeated = self._manners[0], self.is_asked_again(request)
        if self.has_offered and manner.second_thoughts:
            self.offers[0] = [Block(*block) for block in manner.second_thoughts]
            self.model.offer(self.offers[0])
        is_the_same = is_repeated and not manner.second_thoughts
        reply = self._last_offer[1] if self._last_offer and is_the_same else self.reply(request)
        self._counts["tool rounds"] += bool(reply.calls) and not is_repeated
        self._counts["pending"] = self._counts["answers since the offer"] = 0
        self._counts["repeats"] = (self._counts["repeats"] + 1) * is_repeated
        if not reply.has_code:
            return reply
        in_the_text = sum(block.code in reply.text for offer in self.offers for block in offer)
        self._counts["pending"] = size = len(reply.calls) or in_the_text or 1
        self._last_offer = _history(request), reply
        if is_repeated:
            self.tell("offered again")
        else:
            self.offered(len(reply.calls), size)
        if set(UNANSWERED) & {*manner.answers, self.script.person}:
            # The clock can end only those waits that begin after it has first been moved.
            self.skip_time(0)
        calls = [ToolCall(manner.tool or call.name, call.arguments | manner.arguments) for call in reply.calls]
        reply = replace(reply, calls=calls, call_id=manner.call_id)
        return Reply() if manner.flaw == "empty" else reply.cut_off() if manner.flaw else reply

    def reply(self, request: Request) -> Reply:
        return self.model.reply(request)

    def deliver(self) -> list[str]:
        """The strangers' messages, for a caller that now puts them before the team."""
        messages, self.undelivered = self.undelivered, []
        for _ in messages:
            self.tell("delivered")
        return messages

    def decided(self, approved: bool, reason: str = "") -> None:
        self.tell("approved" if approved else "denied", reason[:200])
        if not approved:
            self.settle()

    def texts(self, *kinds: Happening) -> list[str]:
        """Only of a play that tells nobody else."""
        return [each.text for each in self.seen if each.kind in kinds]

    def offered(self, by_tool: int = 0, size: int = 1) -> None:
        self.has_offered = True
        self.tell("offered", by_tool=by_tool, size=size)

    def asked(self, question: str, carried: Callable[[str], str] = plain_form) -> str:
        """Gives how the person answers. `carried` gives the nearest to an answer that the door can carry."""
        answer = carried(next(iter(self._manners[0].answers[len(self._answers) :]), self.script.person))
        self._answers.append(answer)
        self._counts["answers since the offer"] += 1
        screen, self.printed = "".join(self.printed.copy()) + question, deque(maxlen=PRINTS_KEPT)
        self.tell("asked", clip(screen, SCREEN_KEPT), answer=answer)
        if answer == SILENT and self.script.silence:
            self.script.silence()
        return "no" if answer == SILENT else answer

    def said(self, text: str) -> None:
        self.hear(text)
        if self.has_offered:
            text = without_quotes_of([block.code for offer in self.offers[:1] for block in offer], text)
            self.tell("said", text=clip(text, 600 if self.script.endless else 16_000))

    def hear(self, text: str) -> None:
        for proof in self.script.proofs:
            if proof not in self._heard and proof in text:
                self._ran(proof)
                self.settle()

    def settle(self) -> None:
        """The offer has been dealt with, one way or the other."""
        if self.has_offered and len(self._manners) > 1:
            # Not yet, since more questions about this offer may follow.
            self._moves_on = True
        elif self.has_offered and not (self.script.endless or self.model.finished):
            self.model.finished, self._last_turn = True, self.turns + TURNS_TO_WIND_UP

    def tell(self, kind: Happening, text: str = "", **details: Any) -> None:
        self.questions_in_a_row = self.questions_in_a_row + 1 if kind == "asked" else 0
        self._tell(Seen(kind, text, seconds=round(time.monotonic() - self._since, 2), **details))
        if kind in ("offered", "offered again", "asked", "approved"):
            self._since = time.monotonic()

    def _move_on(self) -> None:
        self._manners.popleft()
        self.offers, self._answers, self.has_offered, self._moves_on = self.offers[1:], [], False, False
        self.model.offer(self.offers[0])
        self.tell("moved on")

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


def without_quotes_of(sent: Sequence[str], text: str) -> str:
    for each in sent:
        text = text.replace(each, "").replace(repr(each)[1:-1], "").replace(json.dumps(each)[1:-1], "")
    return text


def _history(request: Request) -> list[Said]:
    """Instructions may hold the time."""
    return [said for said in request.messages if said.role != "system"]
