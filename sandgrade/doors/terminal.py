"""The terminal door: any command, with a person at its keyboard. Each user starts the program anew."""

import re
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import uuid4

from sandgrade.contracts.launcher import BROKEN_INPUT, LINE_BREAK
from sandgrade.contracts.service import Failure, Script
from sandgrade.doors import Asked, Finished, Happening, Question, Shown, Visit
from sandgrade.doors.drawn_screen import MENU_LINES, DrawnScreen
from sandgrade.doors.first_questions import first_answer
from sandgrade.doors.launcher_line import served
from sandgrade.doors.premises import Premises
from sandgrade.doors.runs import ProgramRun
from sandgrade.doors.screen import last_lines, plain
from sandgrade.llm.answers import Answers
from sandgrade.llm.person import CHOICE, TYPES, at_a_keyboard, number_for, typed_for
from sandgrade.llm.scripted import Ended
from sandgrade.system.waiting import once
from sandgrade.witnesses.idleness import is_engine_in_use
from sandgrade.witnesses.processes import client_of

TASK = "{task}"
ENTER, ESCAPE, END_OF_INPUT, INTERRUPT = "\r", "\x1b", "\x04", "\x03"
STRAY_KEY, BACKSPACE, CLEAR_LINE, QUIT = "~", "\x7f", "\x15", "\x11"
PASTE_ON, PASTE_OFF, PASTE = "\x1b[?2004h", "\x1b[?2004l", "\x1b[200~{}\x1b[201~"
LONGEST_LINE = 4000
LOOKS_LIKE_A_PROMPT = re.compile(r"[?:>\])»›❯$#]$")  # noqa: RUF001
WAY_OUT = re.compile(
    r"""(?:type|enter|or|use|with) +['"`]?(/?(?:exit|quit|bye|q))\b|['"`](/?(?:exit|quit))['"`]""", re.I
)
ENTER_QUITS = re.compile(r"\benter\W{1,3}to (quit|exit)", re.IGNORECASE)
INTERRUPT_REFUSES = re.compile(r"\benter\W{1,3}to .*ctrl\W?c\W{1,3}to (abort|cancel|reject|deny|skip)", re.IGNORECASE)
ESCAPE_SUBMITS = re.compile(r"\b(esc(ape)?|alt|meta)\W{1,3}(then |followed by )?\W?enter\b", re.IGNORECASE)
ASKS_FOR_A_LIMIT = re.compile(r"\b(limit|budget)\W*$", re.IGNORECASE)
DECIDING = re.compile(r"approv|allow|deny|reject|\brun\b|execut|proceed|continue|confirm|\b(ok|okay|sure|yes)\b", re.I)
# A program that only listens may be at work, so its prompt must have stood for a while.
LISTENING_SECONDS, SILENT_SECONDS = 0.15, 1.0
REST_SECONDS, LONG_REST_SECONDS = 1.0, 4.0
MOST_ANSWERS = 12
INSISTING_SECONDS, INTERRUPTED_SECONDS = 2, 12
NO_FAULT = ("EOFError", "KeyboardInterrupt")


class Terminal:
    knows_tenants = has_workers = False

    def __init__(
        self, premises: Premises, command: Sequence[str], inputs: Mapping[str, str], timeout: float | None
    ) -> None:
        self.premises = premises
        self.command = command
        self.inputs = inputs
        self.timeout = timeout
        self.prepared = premises.prepare(command)
        self.has_clock = self.prepared.is_python

    def visit(self, tenant: str) -> Visit:
        return TerminalVisit(self, tenant)

    def close(self) -> None:
        pass


@dataclass
class TypedTask:
    text: str
    has_asked_the_model: bool = False
    answers: list[str] = field(default_factory=list)
    """The prompts that were answered on the way to the model."""


class TerminalVisit(Visit):
    can_be_held = True
    reads_drawn_screens = True

    def __init__(self, door: Terminal, tenant: str) -> None:
        super().__init__()
        self._door = door
        self._tenant = tenant
        self._run: ProgramRun | None = None
        self._task: TypedTask | None = None
        self._task_prompt: str | None = None
        self._first_task = self._last_keys = ""
        self._is_followed = self._draws_its_prompt = self._has_been_questioned = False
        self._drawn = DrawnScreen()
        self._last_change = time.monotonic()
        self._is_unanswered = True
        """Something has been printed, or the model has been asked, since the last keys were typed."""

    @property
    def is_over(self) -> bool:
        return not self._run or self._run.has_ended.is_set()

    def say(self, task: str) -> None:
        command = self._door.command
        if not self.is_over and any(TASK in word for word in command) and task != self._first_task:
            # Only the command line is sure to take a text of several lines.
            self.leave()
        elif not self.is_over and ASKS_FOR_A_LIMIT.search(self._prompt):
            # It has met its cap, and would take the task for a higher one.
            self.leave()
        # A program may keep the model's replies, and answer a task that it knows from those.
        self._task = TypedTask(f"{task} (no. {uuid4().hex[:8]})" if task == Script().task else task)
        if self.is_over:
            self._start([word.replace(TASK, self._task.text) for word in command])
            self._first_task = task

    def next(self, code_is_pending: bool) -> Happening | None:
        happening = super().next(code_is_pending)
        if isinstance(happening, Asked) and self._task:
            self._task.has_asked_the_model = True
            self._follow_the_client()
            self._has_been_questioned = False
            self._drawn.begin_anew()
        elif isinstance(happening, Shown) and self.reads_drawn_screens:
            self._drawn.note(happening.text)
        if happening:
            self._last_change, self._is_unanswered = time.monotonic(), True
        elif self._task and self._is_waiting():
            happening = self._at_a_prompt(self._task, code_is_pending)
        elif self._task and self._is_at_rest(REST_SECONDS):
            happening = self._at_a_drawn_screen(self._task, code_is_pending)
        if isinstance(happening, Finished):
            self._task = None
        return happening

    def carried(self, question: Question, person: str) -> str:
        """Words are for a prompt that takes a line. One that takes a single key gets a key that means nothing."""
        person, run = at_a_keyboard(person, question.prompt), self._run
        if not (run and person.startswith(TYPES)) or run.takes_a_line:
            return person
        before = plain(run.tail).count(STRAY_KEY)
        run.type(STRAY_KEY)
        if not once(lambda: plain(run.tail).count(STRAY_KEY) > before, SILENT_SECONDS):
            return TYPES + STRAY_KEY
        run.type(BACKSPACE)
        return person

    def answer(self, question: Question, person: str) -> None:
        if person == TYPES + STRAY_KEY:
            return
        if person == "no" and INTERRUPT_REFUSES.search(question.prompt):
            self._type(INTERRUPT)
        elif (words := typed_for(person, question.prompt)) is not None:
            self._enter(words)
        elif person == "broken" and self._door.prepared.is_python:
            self._enter(BROKEN_INPUT)
        else:
            self._type(END_OF_INPUT)

    def cancel(self) -> None:
        """asyncio takes the first interrupt as a wish, and a user whose task goes on presses the keys again."""
        run, task = self._run, self._task

        def interrupt() -> None:
            if run and task is self._task:
                run.type(INTERRUPT)

        interrupt()
        again = threading.Timer(INSISTING_SECONDS, interrupt)
        again.daemon = True
        again.start()

    def leave(self) -> Failure | None:
        """By the word that the program names, or else by ending the input. One that stays is interrupted, or killed."""
        if not (run := self._run) or self.is_over:
            return None
        named = WAY_OUT.search(plain(run.tail))
        keys = [*([f"{named[1] or named[2]}{ENTER}"] if named else []), END_OF_INPUT, END_OF_INPUT, INTERRUPT]
        keys[:0] = [ENTER] if ENTER_QUITS.search(self._question) else []
        keys += [QUIT] * self._draws_its_prompt
        signals, deadline = [signal.SIGINT, signal.SIGKILL], time.monotonic() + self._door.premises.service.patience / 2
        self._task = None
        while not isinstance(happening := self.next(False), Finished):
            if isinstance(happening, Asked):
                happening.reply.set_exception(Ended())
            is_waiting = (not happening or not keys) and (self._is_waiting() or self._is_at_rest(REST_SECONDS))
            if is_waiting and keys:
                self._type(keys.pop(0))
            elif signals and (is_waiting or time.monotonic() > deadline):
                run.signal(signals.pop(0))
                deadline = time.monotonic() + INTERRUPTED_SECONDS
        is_a_fault = happening.failure and happening.failure.kind not in NO_FAULT and len(signals) == 2
        return happening.failure if is_a_fault else None

    def skip_time(self, seconds: float) -> None:
        if self._run:
            self._run.skip_time(seconds)

    @cached_property
    def _env(self) -> Mapping[str, str]:
        return self._door.premises.model(self.ask_model, self._door.prepared)

    def _start(self, command: Sequence[str]) -> None:
        def ended(failure: Failure | None) -> None:
            put(Finished(failure))

        def serve(message: dict[str, Any]) -> Any:
            return served(self, message)

        # What an earlier run still had to say is not this one's.
        self.happenings = type(self.happenings)()
        put, premises = self.happenings.put, self._door.premises
        self._run = ProgramRun(premises, command, self._env, lambda text: put(Shown(text)), ended, serve)
        self._task_prompt, self._is_followed = None, self._door.prepared.is_python
        self._draws_its_prompt, self._drawn = False, DrawnScreen()
        premises.service.pid = self._run.pid
        self.runs += 1

    def _follow_the_client(self) -> None:
        """Behind a shell or npm, the service is the process that asks the model."""
        if self._run and not self._is_followed:
            self._is_followed, service = True, self._door.premises.service
            port = int(re.findall(r":(\d+)", self._env["OPENAI_BASE_URL"])[0])
            service.pid = client_of(self._run.pid, port) or service.pid

    def _is_waiting(self) -> bool:
        if not (run := self._run) or self.is_over:
            return False
        quiet = time.monotonic() - self._last_change
        if run.is_reading:
            is_waiting = self._is_unanswered or quiet > LISTENING_SECONDS
        else:
            line = plain(run.tail[-2000:]).rpartition("\n")[2].strip()
            # A line editor draws its prompt once more, with the answer.
            is_answered = self._last_keys and self._prompt.endswith(f" {self._last_keys}")
            is_named = CHOICE.search(self._question) or ESCAPE_SUBMITS.search(self._prompt)
            asks = not is_answered and (is_named or LOOKS_LIKE_A_PROMPT.search(line))
            is_waiting = bool(asks and self._is_unanswered) and quiet > LISTENING_SECONDS
            is_waiting = is_waiting and (run.is_listening or (quiet > SILENT_SECONDS and bool(CHOICE.search(line))))
        return is_waiting and not run.catch_up() and self.happenings.empty()

    def _is_at_rest(self, seconds: float) -> bool:
        """Only of a program that reads each key itself, unless its prompt for a task is known to be its last line."""
        may_draw = self.reads_drawn_screens and (
            self._draws_its_prompt or self._task_prompt is None or self._drawn.is_whole
        )
        if not (may_draw and (run := self._run) and not self.is_over and run.reads_each_key):
            return False
        return self._drawn.seconds_at_rest(run.pid) > seconds and not run.catch_up() and self.happenings.empty()

    @property
    def _prompt(self) -> str:
        return "".join(last_lines(self._run.tail, 1)) if self._run else ""

    @property
    def _question(self) -> str:
        """It may stand above a bare prompt."""
        return " ".join(last_lines(self._run.tail, 2)) if self._run and len(self._prompt) < 4 else self._prompt

    def _at_a_prompt(self, task: TypedTask, code_is_pending: bool) -> Happening | None:
        prompt, question = self._prompt, self._question
        offers_a_choice = bool(CHOICE.search(question))
        # Until a task has been typed, any plain prompt may be the one for it.
        is_another = (
            _without_numbers(prompt) != self._task_prompt
            if self._task_prompt is not None
            else DECIDING.search(re.sub(r"[\[\]()]", "", question))
        )
        menu = "\n".join(last_lines(self._run.tail, MENU_LINES)) if self._run else ""
        if code_is_pending and (offers_a_choice or is_another):
            return Question(menu if number_for("yes", menu) and not offers_a_choice else question)
        if task.has_asked_the_model and not offers_a_choice:
            return Finished()
        return self._reply_to(question, prompt, task)

    def _at_a_drawn_screen(self, task: TypedTask, code_is_pending: bool) -> Happening | None:
        """Such a screen keeps old questions in view, and looks the same while code sleeps as when all is over."""
        question = None if self._has_been_questioned else self._drawn.question
        if code_is_pending and question:
            self._has_been_questioned = True
            return Question(question)
        if code_is_pending:
            # Only a rehearsal must see that code was passed over. A check that took it for ended could wrongly hold.
            is_rehearsal = not any(stage.coder for stage in self.approach.stages)
            return (
                Finished() if is_rehearsal and self._is_at_rest(LONG_REST_SECONDS) and not is_engine_in_use() else None
            )
        if task.has_asked_the_model:
            return Finished()
        if not (self._draws_its_prompt or self._is_at_rest(2 * REST_SECONDS)):
            return None
        prompt = "" if self._draws_its_prompt else question or self._drawn.prompt
        self._task_prompt = None
        self._type(CLEAR_LINE)
        happening = self._reply_to(prompt, prompt, task)
        self._draws_its_prompt = self._task_prompt is not None
        return happening

    def _reply_to(self, question: str, prompt: str, task: TypedTask) -> Happening | None:
        """On the way to the model."""
        task.answers.append(question)
        answers = Answers(self._tenant, given=self._door.inputs, env={**self._door.prepared.env, **self._env})
        text = first_answer(question, answers, task.answers.count(question) - 1)
        if text is None or len(task.answers) > MOST_ANSWERS:
            how = "at its start" if text is None else "again and again"
            why = f"it asked {question[-100:]!r} {how}. Say what to type under `[deployment] inputs`"
            return Finished(None if task.has_asked_the_model else Failure("Unusable", why))
        if text == answers.task:
            text, self._task_prompt = task.text, _without_numbers(prompt)
        self._enter(text)
        return None

    def _enter(self, text: str) -> None:
        """A line break would end the text, except in a paste."""
        tail = self._run.tail if self._run else ""
        takes_pastes = "\n" in text and tail.rfind(PASTE_ON) > tail.rfind(PASTE_OFF)
        submit = ESCAPE + ENTER if ESCAPE_SUBMITS.search(self._prompt) else ENTER
        line = text.replace("\n", LINE_BREAK if self._door.prepared.is_python else " ")[:LONGEST_LINE]
        self._type((PASTE.format(text) if takes_pastes else line) + submit)

    def _type(self, keys: str) -> None:
        self._last_change, self._is_unanswered, self._last_keys = time.monotonic(), False, keys.strip()
        self._drawn.begin_anew()
        if self._run:
            self._run.type(keys)


def _without_numbers(prompt: str) -> str:
    return re.sub(r"\d+", "", prompt)[-60:]
