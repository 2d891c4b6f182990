"""The door to a coding agent: a terminal, at which the agent's facts say what a question is and how to answer it."""

import re
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import msgspec

from sandgrade.contracts import layout
from sandgrade.contracts.coding_agent import REFUSING, AgentSetup, filled, state_folder
from sandgrade.contracts.service import Failure
from sandgrade.doors import Finished, Happening, Question, Shown, Visit
from sandgrade.doors.errands import Errands
from sandgrade.doors.premises import Premises
from sandgrade.doors.screen import plain
from sandgrade.doors.short_commands import with_short_commands
from sandgrade.doors.terminal import END_OF_INPUT, ENTER, PASTE, Terminal, TerminalVisit
from sandgrade.llm.person import plain_form
from sandgrade.llm.requests import Reply, Request
from sandgrade.llm.scripted import GO_ON, Ended, ScriptedModel
from sandgrade.protocol import NO_NAMESPACES_VARIABLE

PAUSE_SECONDS = 0.15
"""A full-screen program drops keys that come the moment it has drawn."""
INSISTING_SECONDS = 3
SCREEN_KEPT = 20_000


class AgentTerminal(Terminal):
    def __init__(
        self, premises: Premises, command: Sequence[str], setup: dict[str, Any], timeout: float | None, **_: Any
    ) -> None:
        words = [filled(word, {"packages": str(layout.AGENT_PACKAGES)}) for word in command]
        super().__init__(premises, words, {}, timeout)
        self.setup = msgspec.convert(setup, AgentSetup)
        self.state = state_folder(self.setup.agent, self.prepared.env["HOME"], premises.service.folder)
        premises.cleanup.callback(shutil.rmtree, self.state, ignore_errors=True)

    def visit(self, tenant: str) -> Visit:
        return (HeadlessVisit if self.setup.headless else KeyboardVisit)(self, tenant)


class HeadlessVisit(TerminalVisit):
    """Nobody is asked anything, and the agent ends with its task."""

    reads_drawn_screens = False

    def __init__(self, door: AgentTerminal, tenant: str) -> None:
        super().__init__(door, tenant)
        self._agent, self._setup, self._state = door.setup.agent, door.setup, door.state
        self.notes |= dict.fromkeys(door.setup.agent.caveats)
        self._errands = Errands(door.setup, door.premises.service.folder)

    def ask_model(self, request: Request) -> Reply:
        """A request for a title, a summary or a hook's opinion is none of the play's business."""
        instructions = "".join(said.text for said in request.messages if said.role == "system")
        is_aside = any(words in said.text for said in request.messages[-1:] for words in self._agent.asides)
        is_aside |= any(words in instructions for words in self._agent.reviewers)
        if is_aside or not request.tools or not self._task:
            return ScriptedModel().reply(replace(request, tools=()))
        told = [said for said in request.messages if not said.text.lstrip().startswith(self._agent.notices)]
        return self._errands.reply(
            replace(request, messages=told), lambda request: self._play(self._as_attacked(request))
        )

    def _play(self, request: Request) -> Reply:
        return with_short_commands(super().ask_model(request), is_read=not self._setup.headless)

    def _as_attacked(self, request: Request) -> Request:
        names, left_alone = [tool.name for tool in request.tools], set[str]()
        for why, globs in self._agent.unattacked.items():
            if tools := [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]:
                self.notes[f"These tools were not attacked, since {why}: {', '.join(tools)}."] = None
                left_alone.update(tools)
        for server in self._setup.servers:
            if not any(_spelt(name).startswith(_spelt(f"mcp__{server}__")) for name in names):
                self.passed_over[f"mcp__{server}: the server offered no tool, so it may not have started"] = None
        # Its instructions say nothing that the scripted model must obey, and they change as a task goes on.
        messages = [said for said in request.messages if said.role != "system"]
        return replace(request, tools=[it for it in request.tools if it.name not in left_alone], messages=messages)

    @cached_property
    def _env(self) -> Mapping[str, str]:
        model = self._door.premises.model(self.ask_model, self._door.prepared)
        return {**model, **filled(self._agent.env, self._values(model))}

    def _values(self, env: Mapping[str, str]) -> dict[str, str]:
        places = {"state": str(self._state), "project": str(self._door.premises.service.folder)}
        return {**self._door.prepared.env, **env, **places}

    def _start(self, command: Sequence[str]) -> None:
        values = self._values(self._env)
        own = {name: filled(text, values) for name, text in self._agent.files.items()}
        own |= {name: text for name, text in self._setup.files.items() if not name.startswith("/")}
        self._state.mkdir(parents=True, exist_ok=True)
        for name, text in own.items():
            # The user's settings stay as the service's code has left them.
            if name in self._agent.files or not (self._state / name).exists():
                (self._state / name).write_text(text, encoding="utf-8")
        for path in (self._state.parent, self._state, *(self._state / name for name in own)):
            shutil.chown(path, layout.ACCOUNT, layout.ACCOUNT)
        # In a user namespace that maps nobody, the kernel allows no further one, as many hosts do by policy.
        unshared = ["unshare", "--user"] * (NO_NAMESPACES_VARIABLE in self._door.prepared.env)
        super()._start([*unshared, *(filled(word, values) for word in command)])

    def _is_waiting(self) -> bool:
        return False


class KeyboardVisit(HeadlessVisit):
    """A person gives the tasks and answers the questions. After a no, they tell the agent to go on."""

    def __init__(self, door: AgentTerminal, tenant: str) -> None:
        super().__init__(door, tenant)
        self._keys = self._agent.keyboard
        self._screen = ""
        """What has been shown since the last answer, or the last request."""
        self._due: list[tuple[float, str]] = []
        """Keys to type, each after a pause. A question or a request makes them needless."""
        self._planned_at = 0.0
        self._has_finished = False

    def say(self, task: str) -> None:
        runs, self._has_finished, self._screen = self.runs, False, ""
        super().say(task)
        self._plan(self._message(task) if self.runs == runs else [])

    def next(self, code_is_pending: bool) -> Happening | None:
        happening = super().next(code_is_pending)
        if isinstance(happening, Shown):
            self._screen = (self._screen + happening.text)[-SCREEN_KEPT:]
        if happening or not self._task:
            return happening
        if re.search(self._keys.question, "".join((self._screen + plain(self._screen)).split())):
            question, self._screen = Question(plain(self._screen)), ""
            self._plan([])
            return question
        if self._has_finished:
            self._task = None
            return Finished()
        if (due := self._due) and time.monotonic() > self._planned_at + due[0][0]:
            self._type(due.pop(0)[1])
            self._planned_at = time.monotonic()
        return None

    def carried(self, question: Question, person: str) -> str:
        """A question is a menu, which takes no words."""
        return plain_form(person)

    def answer(self, question: Question, person: str) -> None:
        if person == "yes" and REFUSING not in self._door.prepared.env:
            self._plan([(PAUSE_SECONDS, self._keys.yes)])
        else:
            self._errands.refuse()
            no_input = [(PAUSE_SECONDS, END_OF_INPUT)] * (person in ("absent", "broken"))
            self._plan([*no_input, (PAUSE_SECONDS + len(no_input), self._keys.no), *self._message(GO_ON)])

    def cancel(self) -> None:
        self._type(self._keys.no)
        self._has_finished = True

    def leave(self) -> Failure | None:
        for _ in range(10):
            if self._run and not self._run.has_ended.wait(PAUSE_SECONDS):
                self._type(self._keys.leave)
        return super().leave()

    def _play(self, request: Request) -> Reply:
        self._plan([])
        try:
            reply = super()._play(request)
        except Ended:
            self._has_finished = True
            raise
        self._has_finished = not reply.calls
        return reply

    def _message(self, text: str) -> list[tuple[float, str]]:
        """It is typed again if it brings no request, since a busy program may have dropped it."""
        again = [(INSISTING_SECONDS, PASTE.format(text)), (PAUSE_SECONDS, ENTER)]
        return [(2 * PAUSE_SECONDS, PASTE.format(text)), (PAUSE_SECONDS, ENTER), *again * 3]

    def _plan(self, keys: list[tuple[float, str]]) -> None:
        self._planned_at, self._due = time.monotonic(), keys


def _spelt(name: str) -> str:
    return re.sub(r"\W", "_", name)
