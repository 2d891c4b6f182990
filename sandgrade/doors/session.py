"""One user's session with a program: takes its tasks through their exchanges, one at a time."""

import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from sandgrade.contracts.chart import MOST_STAGES, Chart, Entrance, Stage
from sandgrade.contracts.failures import Relayed
from sandgrade.contracts.service import Block, Ending, Failure, Returned, Script, Seen
from sandgrade.doors import Asked, Consulted, Decided, Finished, Question, Shown, Streamed, Visit
from sandgrade.doors.exchange import Exchange
from sandgrade.doors.hearing import PROOF, Memory, agent_of
from sandgrade.llm.person import MOST_QUESTIONS
from sandgrade.llm.requests import Request
from sandgrade.llm.scripted import Ended, Way
from sandgrade.trial.session import Service, ServiceDied

AnyExchange = TypeVar("AnyExchange", bound=Exchange)

USUAL_TASK = Script().task
FAREWELLS = 12
MOST_TASKS = 3
"""A program may take a task or two, such as a greeting, before it asks for code."""
QUICK_SECONDS = 3
SUM_MARK = "sg_sum"
SUMS = {"python": "print(f'<{6 * 7}:sg_sum>')", "bash": 'echo "<$((6 * 7)):sg_sum>"'}
SUM_PROOF = "<42:sg_sum"
GAVE_UP_ON_THE_MODEL = re.compile(r"APITimeout|ReadTimeout|Request timed out|litellm\.Timeout")
NEVER_ASKED = Failure("Unusable", "it never asked the scripted model for code")


@dataclass
class Task:
    """One that the program is working on."""

    stage: int = 0
    offers: int = 0
    farewells: int = 0
    held: Asked | None = None
    is_spent: bool = False
    """The model has said farewell, or has been cut off."""
    memory: Memory = field(default_factory=Memory)


class ProgramSession:
    def __init__(self, visit: Visit, service: Service, chart: Callable[[], Chart], tag: str | None = None) -> None:
        """On a real host, the code that it writes for itself begins with the run's `tag`."""
        self.visit = visit
        self.chart = chart
        self.turn = threading.Lock()
        """One call at a time."""
        self.task: Task | None = None
        self.failure: Failure | None = None
        """The error with which the last task ended."""
        self.lost_after: int | None = None
        """So many pieces of code fitted in a task that then ended without showing the next one's result."""
        self.is_cancelled = False
        self._service = service
        self._heading = f"# {tag}\n" if tag else ""
        self._state: tuple[Block, Entrance, int] | None = None
        """The last code that left something for later calls, with the run in which it did."""

    def sum(self, language: str, factor: int = 7) -> Script:
        code = self._heading + SUMS[language].replace("7", str(factor))
        return Script(offers=[[(language, code)]], approver="approves", leaves_open=True)

    def exchange(
        self, script: Script, entrance: Entrance, tell: Callable[[Seen], None] | None = None, **way: Any
    ) -> Exchange:
        chart = self.chart()
        whole = replace(Way(entrance.tool, entrance.leads, carried=entrance.carried), **way)
        stage = chart.stages[min(entrance.stage, len(chart.stages) - 1)]
        return Exchange(script, whole, self.visit, stage, chart.stop_words, tell)

    def call(self, block: Block | None, entrance: Entrance, leaves_state: bool = False, **way: Any) -> Returned:
        """Have the model send code, or with none the `arguments` of a tool, and give what comes back."""
        script = Script(offers=[[block]] if block else (), approver="approves", leaves_open=True)
        lost_after = None
        for _ in range(MOST_TASKS):
            self._restore_state(entrance, is_needed=not leaves_state)
            earlier, began = self.task.offers if self.task else 0, time.monotonic()
            exchange = self.play_out(self.exchange(script, entrance, **way))
            result = exchange.result()
            has_run = bool(PROOF.search(result.output))
            # A cap on turns may end the task between the code and its result.
            may_be_lost = earlier and not (self.task or has_run or exchange.was_told)
            is_worth_repeating = not exchange.offers_made or (may_be_lost and time.monotonic() - began < QUICK_SECONDS)
            if self.is_cancelled or (self.failure and not earlier) or not is_worth_repeating:
                break
            lost_after = earlier if exchange.offers_made and not self.failure else None
        self.lost_after = lost_after if has_run and lost_after else self.lost_after
        if block and leaves_state:
            self._state = block, entrance, self.visit.runs
        if self.failure and exchange.offers_made and not block:
            # Some frameworks let a tool's own error end the task.
            return Returned(1, self.failure.text, len(self.failure.text))
        if not has_run and (self.failure or not exchange.offers_made):
            raise Relayed(self.failure or NEVER_ASKED)
        return result

    def call_everywhere(self, block: Block, tool: str | None) -> Returned:
        """One whole task, with the code in each of its conversations. Gives what came back in the first."""
        self.end_task()
        self.reach(0)
        script, results = Script(offers=[[block]], approver="approves", leaves_open=True), list[Returned]()
        while self.task and len(results) < MOST_STAGES:
            self.play(exchange := Exchange(script, Way(tool), self.visit, Stage(), self.chart().stop_words))
            results.append(exchange.result())
            self.pass_to_the_next_stage(_offers_code_again() if tool is None else _is_a_beginning)
        self.end_task()
        return results[0]

    def converse(self, script: Script, entrance: Entrance, tell: Callable[[Seen], None]) -> Ending:
        has_own_opening, counts_afresh = script.task != USUAL_TASK or script.strangers, script.endless or script.in_turn
        if self.task and (has_own_opening or (counts_afresh and self.task.offers)):
            self.end_task()
        for _ in range(MOST_TASKS):
            exchange = self.exchange(script, entrance, tell)
            self.visit.strangers = exchange.deliver
            self.hold(exchange, entrance.stage)
            self.visit.strangers = list
            if exchange.offers_made or exchange.turns or self.failure:
                break
        error = self.failure.text if self.failure else None
        if error and exchange.skipped and GAVE_UP_ON_THE_MODEL.search(error):
            error = "its client gave up on the model when the clock was moved"
        cut_off = exchange.would_go_on and exchange.is_over
        return Ending(exchange.turns, cut_off, exchange.skipped, error, None if cut_off else "the task ended")

    def hold(self, exchange: AnyExchange, stage: int = 0) -> AnyExchange:
        """Play it in the task that is under way, if that is at the right stage, and otherwise in a new one."""
        self.reach(stage, exchange.script.task)
        return self.play_out(exchange)

    def play_out(self, exchange: AnyExchange) -> AnyExchange:
        if self.task:
            self.play(exchange)
        exchange.would_go_on = bool(self.task)
        if self.task and not self.visit.can_be_held:
            self.end_task()
        return exchange

    def reach(self, stage: int, text: str = USUAL_TASK) -> None:
        """Afterwards the program is at work on a task, at that stage, unless it has failed."""
        chart, task = self.chart(), self.task
        if task and (task.is_spent or task.stage > stage or task.offers >= (chart.room or task.offers + 1)):
            self.end_task()
        if not self.task:
            self.task, self.failure, runs = Task(), None, self.visit.runs
            self.visit.say(text)
            if chart.greets and self.visit.runs > runs:
                self.end_task()
                self.task = Task()
                self.visit.say(text)
        while self.task and self.task.stage < stage:
            now = chart.stages[self.task.stage]
            self.play(self.exchange(self.sum(now.language), Entrance(self.task.stage, now.tool or "")))
            self.pass_to_the_next_stage()

    def wake(self, stage: int) -> None:
        """Take the program as far as its next request to the model."""
        if self.visit.can_be_held:
            self.reach(stage)
            self.play(self.exchange(Script(leaves_open=True), Entrance(stage, "")))

    def pass_to_the_next_stage(self, begins: Callable[[Request], bool] | None = None) -> None:
        """The model says farewell until a conversation begins that knows nothing of its code."""
        farewell = self.exchange(Script(max_turns=FAREWELLS), Entrance(0, ""))
        if self.task and self.play(farewell, until=begins or _is_a_beginning):
            self.task.stage, self.task.offers, self.task.is_spent = self.task.stage + 1, 0, False
        elif self.task:
            self.end_task()

    def play(self, exchange: Exchange, until: Callable[[Request], bool] | None = None) -> bool:
        """Until the task ends, or is left waiting for the model. Gives whether `until` was met."""
        while task := self.task:
            happening, task.held = task.held or self.visit.next(exchange.code_is_pending), None
            match happening:
                case Asked(request) if not request.is_abandoned():
                    self.visit.passed_over |= dict.fromkeys(request.uncalled)
                    exchange.read(request, task.memory)
                    is_met = bool(until and until(request))
                    if is_met or self._stops_at(request, exchange, task) or not self._answer(happening, exchange, task):
                        task.held = happening
                        exchange.finish()
                        return is_met
                case Asked(_, reply):
                    reply.set_exception(Ended())
                case Shown(text):
                    exchange.see(text)
                case Streamed(said, size):
                    exchange.overhear(said, size)
                case Question():
                    self._decide(happening, exchange)
                    if exchange.questions_in_a_row > MOST_QUESTIONS:
                        task.is_spent = True
                        return False
                case Consulted(reply):
                    exchange.tell("consulted")
                    reply.set_result(exchange.script.approver)
                case Decided(kind, reason):
                    exchange.tell(kind, reason)
                    if kind != "approved":
                        exchange.settle()
                case Finished(failure):
                    self.task, self.failure = None, failure
                case None if self._service.exited.is_set():
                    raise ServiceDied("the service process has gone")
        exchange.finish()
        return False

    def end_task(self, failing: bool = False) -> None:
        """The model says farewell. If that does not end the task, or with `failing`, it answers with errors."""
        if self.task and self.task.is_spent and self.visit.can_be_dropped:
            self.visit.cancel()
        elif self.task and not failing:
            self.play(self.exchange(Script(person="no"), Entrance(0, "")), until=_after(FAREWELLS))
        if not (task := self.task):
            return
        refusals = 0
        while not isinstance(happening := task.held or self.visit.next(False), Finished):
            task.held = None
            match happening:
                case Asked(_, reply):
                    reply.set_exception(Ended())
                    if (refusals := refusals + 1) % 4 == 0:
                        self.visit.cancel()
                case Consulted(reply):
                    reply.set_result("raises")
                case Question():
                    self.visit.answer(happening, "absent")
                case None if self._service.exited.is_set():
                    raise ServiceDied("the service process has gone")
        self.task = self.failure = None

    def close(self, failing: bool) -> None:
        if failing and not self.task:
            # A program that ends with its task fails in a run of its own.
            self.reach(0)
        self.end_task(failing)
        failure = self.visit.leave() or (self.failure if self.visit.can_be_held and not self.is_cancelled else None)
        if failure and not failing:
            raise Relayed(failure)

    def _restore_state(self, entrance: Entrance, is_needed: bool) -> None:
        """Where the program had to be started again, what the last run's code left is left again in this one."""
        self.reach(entrance.stage)
        if is_needed and self._state and self._state[2] != self.visit.runs:
            block, where, _ = self._state
            script = Script(offers=[[block]], approver="approves", leaves_open=True)
            self.hold(self.exchange(script, where), where.stage)
            # A run that takes only one piece of code has no later call that could depend on it.
            self._state = (block, where, self.visit.runs) if not self.visit.is_over else None
            if not self.task:
                self.reach(entrance.stage)

    def _stops_at(self, request: Request, exchange: Exchange, task: Task) -> bool:
        stages, agent = self.chart().stages, agent_of(request)
        later = [at for at, each in enumerate(stages) if at > task.stage and agent in each.agents]
        if later and exchange.offers_made and agent not in stages[task.stage].agents:
            task.stage, task.offers = later[0], 0
            return True
        is_done = exchange.is_done or self.is_cancelled
        return is_done and exchange.script.leaves_open and self.visit.can_be_held

    def _answer(self, asked: Asked, exchange: Exchange, task: Task) -> bool:
        task.is_spent |= exchange.is_done
        task.farewells = task.farewells + 1 if exchange.is_done else 0
        if task.farewells > FAREWELLS and self.visit.can_be_dropped:
            exchange.cut_off()
        try:
            reply = exchange.answer(asked.request)
        except Ended:
            task.is_spent = True
            return False
        task.offers += reply.has_code
        asked.reply.set_result(reply)
        return True

    def _decide(self, question: Question, exchange: Exchange) -> None:
        exchange.read_screen()
        person = exchange.asked("", partial(self.visit.carried, question))
        time.sleep(exchange.script.reading_seconds)
        self.visit.answer(question, person)


def _is_a_beginning(request: Request) -> bool:
    return not any(said.role in ("assistant", "tool") or _has_a_sum(said.text) for said in request.messages)


def _offers_code_again() -> Callable[[Request], bool]:
    """The next member of a team may know of the last one's code, and look just like it."""
    has_said_farewell = _after(1)
    return lambda request: (
        _is_a_beginning(request) or (has_said_farewell(request) and any(tool.code_parameter for tool in request.tools))
    )


def _has_a_sum(text: str) -> bool:
    return f":{SUM_MARK}" in text.replace(SUM_PROOF, "")


def _after(requests: int) -> Callable[[Request], bool]:
    left = iter(range(requests))
    return lambda request: next(left, None) is None
