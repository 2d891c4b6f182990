"""The one process of an application with a page. It carries out each of the harness's orders in a thread.

An order is `{"id", "op", "tab", ...}`, and gets `{"id", "view"}` or `{"id", "error"}`. A question from the page is
`{"question", "tab", "news"}`, and gets the order `answer`.
"""

import builtins
import gc
import json
import queue
import socket
import sys
import threading
from collections import Counter
from contextlib import ExitStack, suppress
from contextvars import copy_context
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from typing import Any

from sandgrade.contracts.failures import describe
from sandgrade.contracts.page import OPENING, PageAction, View
from sandgrade.contracts.service import Failure
from sandgrade.launcher.pages import Action, NewTab, Tab, Visitor
from sandgrade.launcher.pages.background import Background
from sandgrade.launcher.pages.mishaps import caught_errors
from sandgrade.launcher.pages.programs import page_program
from sandgrade.llm.answers import Answers
from sandgrade.llm.person import typed_for
from sandgrade.protocol import Channel, Message


def main() -> None:
    settings = json.loads(sys.argv[1])
    channel = Channel(socket.create_connection(("127.0.0.1", settings["port"])))
    channel.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    program = page_program(settings["command"])
    if not find_spec(program.library):
        # Chainlit's first release is empty, and is the only one that needs nothing built.
        advice = "List it in the requirements with a lowest version, as in chainlit>=2, streamlit>=1.28 or gradio>=4"
        raise ModuleNotFoundError(f"No module named {program.library!r}. {advice}")
    library = import_module(f"{__package__}.{program.library}")
    with ExitStack() as stack:
        tabs = Tabs(channel, settings["inputs"], stack.enter_context(caught_errors()) if settings["rehearses"] else [])
        library.serve(replace(program, ask=lambda op, text="": channel.send({op: text})), tabs.welcome)


class Tabs:
    def __init__(self, channel: Channel, inputs: dict[str, str], caught: list[Failure]) -> None:
        self._channel = channel
        self._inputs = inputs
        self._caught = caught
        self._tabs: dict[int, Tab] = {}
        self._background = Background()
        self._begun_before: dict[int, int] = {}
        self._questions = count()
        self._answers: dict[int, queue.SimpleQueue[str | None]] = {}

    def welcome(self, new_tab: NewTab) -> None:
        """Until the harness hangs up."""
        self._new_tab, builtins.input = new_tab, self._input
        for order in self._channel:
            # A library may have set context variables as it was imported.
            threading.Thread(target=copy_context().run, args=[self._carry_out, order], daemon=True).start()

    def open(self, tab: int, tenant: str, choices: dict[str, str]) -> None:
        self._tabs[tab] = self._new_tab(Visitor(Answers(tenant, given=self._inputs), choices, partial(self._ask, tab)))

    def act(self, tab: int, action: str, task: str) -> View:
        page = self._tabs[tab]
        page.take_task(task)
        self._begun_before[tab] = len(self._background.begun)
        if action == OPENING:
            page.open()
        elif offered := _actions_of(page).get(action):
            offered.do()
        return self.look(tab, refresh=False)

    def look(self, tab: int, refresh: bool) -> View:
        page, is_busy = self._tabs[tab], self._background.is_busy(self._begun_before[tab])
        if refresh:
            page.refresh()
        offers = [PageAction(name, each.rank, each.label) for name, each in _actions_of(page).items()]
        failures, warnings, page.failures, page.warnings = page.failures, page.warnings, [], []
        caught = self._caught[-1] if self._caught else None
        return View(offers, page.news(), page.alternatives, failures, warnings, caught, is_busy)

    def stop(self, tab: int) -> None:
        self._tabs[tab].stop()

    def leave(self, tab: int) -> None:
        if self._begun_before.pop(tab, None) is not None:
            self._tabs[tab].leave()
        del self._tabs[tab]
        # A folder or a container may go only with the last reference to its owner.
        gc.collect()

    def answer(self, question: int, person: str | None) -> None:
        self._answers.pop(question).put(person)

    def _carry_out(self, order: Message) -> None:
        reply: dict[str, Any] = {"id": order.pop("id")}
        try:
            reply["view"] = asdict(getattr(self, order.pop("op"))(**order) or View())
        except BaseException as error:
            reply["error"] = asdict(describe(error))
        with suppress(OSError):
            self._channel.send(reply)

    def _ask(self, tab: int | None, text: str) -> str | None:
        answer = self._answers[number := next(self._questions)] = queue.SimpleQueue()
        news = [] if tab is None else self._tabs[tab].news()
        self._channel.send({"question": number, "tab": tab, "news": [*news, text]})
        return answer.get()

    def _input(self, prompt: object = "", /) -> str:
        """Whoever started the server is asked, at its terminal."""
        sys.stdout.flush()
        if (words := typed_for(person := self._ask(None, str(prompt)) or "yes", str(prompt))) is not None:
            return words
        raise OSError("the terminal has gone") if person == "broken" else EOFError


def _actions_of(page: Tab) -> dict[str, Action]:
    """Namesakes are numbered."""
    actions, namesakes = {}, Counter[str]()
    for each in page.actions():
        namesakes[each.name] += 1
        actions[f"{each.name} #{namesakes[each.name]}".removesuffix(" #1")] = each
    return actions
