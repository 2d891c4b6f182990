"""Drives a Chainlit application through the handlers that its browser client talks to, with no socket between."""

import asyncio
import builtins
import logging
import os
import re
import threading
import traceback
from collections.abc import Coroutine, Mapping
from concurrent.futures import wait
from functools import partial
from itertools import count
from typing import Any
from uuid import uuid4

import chainlit

# It changes asyncio as `chainlit run` does, and applications rely on that.
import chainlit.cli
import chainlit.socket as handlers
from chainlit.config import config, load_module
from chainlit.context import init_ws_context
from chainlit.session import WebsocketSession

from sandgrade.contracts.failures import describe
from sandgrade.llm.answers import Answers
from sandgrade.llm.scripted import GO_ON
from sandgrade.service.applications.pages import OFF, ON, Action, Page, Welcome
from sandgrade.service.applications.programs import Program
from sandgrade.service.applications.watching import INSIDE

REFUSES = re.compile(r"\b(no|deny|reject|cancel|stop|abort|decline|skip|don.?t|do not)\b|❌", re.IGNORECASE)
IS_A_GATE = re.compile(r"approv|\ballow|\by(es)?\s*/\s*no?\b|\b(run|execute)\b[^.]*\?", re.IGNORECASE)
MOST_QUESTIONS = 8
BLOCKED_SECONDS = 3

_loops: list[asyncio.AbstractEventLoop] = []
_pages: list["ChainlitPage"] = []


def serve(program: Program, welcome: Welcome) -> None:
    # An application with a login refuses to load without a provider.
    for name in ("OAUTH_GITHUB_CLIENT_ID", "OAUTH_GITHUB_CLIENT_SECRET", "CHAINLIT_AUTH_SECRET"):
        os.environ.setdefault(name, "unused")
    if hasattr(config.project, "enable_telemetry"):
        config.project.enable_telemetry = False
    logging.getLogger("chainlit").addFilter(_note_failure)
    config.run.module_name = str(program.take_place())
    load_module(config.run.module_name)
    _call_hook("on_app_startup")
    welcome(ChainlitPage)
    _call_hook("on_app_shutdown")


class ChainlitPage(Page):
    def __init__(self, answers: Answers, choices: Mapping[str, str]) -> None:
        super().__init__(answers, choices)
        self._id = str(uuid4())
        self._loop = _free_loop()
        self._buttons: dict[str, dict[str, Any]] = {}
        self._settings: list[dict[str, Any]] = []
        self._questions = count()

    def open(self) -> None:
        _pages[:] = [self]
        self._wait(self._connect())

    def actions(self) -> list[Action]:
        actions = [
            Action(f"the button {label!r}", partial(self._act, self._press, button), label=label)
            for label, button in self._buttons.items()
            if button["name"] in config.code.action_callbacks
        ]
        if config.code.on_message:
            actions.insert(0, Action("a message", partial(self._act, self._send, False)))
            actions.append(Action("a message with a file", partial(self._act, self._send, True)))
        if changes := self._changed_settings():
            actions.append(Action("the settings", partial(self._act, self._set, changes), rank=0))
        return actions

    def leave(self) -> None:
        self._session.to_clear = True
        self._wait(handlers.disconnect(self._id))
        _pages[:] = [each for each in _pages if each is not self]

    async def _connect(self) -> None:
        code = config.code
        has_login = code.password_auth_callback or code.header_auth_callback or code.oauth_callback
        user = chainlit.User(identifier=self.answers.tenant) if has_login else None
        profiles = await code.set_chat_profiles(user) if code.set_chat_profiles else None
        names = [each.name for each in sorted(profiles or (), key=lambda each: not getattr(each, "default", False))]
        self._session = WebsocketSession(
            id=str(uuid4()),
            socket_id=self._id,
            emit=self._hear,
            emit_call=self._answer,
            user_env={name: self.answers.text(name, hidden=True) for name in config.project.user_env or ()},
            client_type="webapp",
            user=user,
            chat_profile=self.choose("chat profile", names, None),
        )
        await handlers.connection_successful(self._id)
        if starting := getattr(self._session, "current_task", None):
            await asyncio.wait([starting])

    def _act(self, action: Any, argument: object) -> None:
        self._questions = count()
        self._wait(action(argument))

    def _wait(self, work: Coroutine[Any, Any, Any]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _send(self, with_file: bool) -> None:
        files = [await self._upload("a message", ())] if with_file else None
        await handlers.process_message(self._session, {"message": _step(self.answers.task), "fileReferences": files})

    async def _press(self, button: dict[str, Any]) -> None:
        init_ws_context(self._session)
        await config.code.action_callbacks[button["name"]](chainlit.Action(**button))

    async def _set(self, changes: dict[str, Any]) -> None:
        await handlers.change_settings(self._id, {each["id"]: each.get("initial") for each in self._settings} | changes)

    def _changed_settings(self) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        for each in self._settings:
            label, preset = each.get("label") or each["id"], each.get("initial")
            values = {str(item["value"]): item["value"] for item in each.get("items") or ()}
            if each["type"] in ("switch", "checkbox"):
                values, preset = {ON: True, OFF: False}, ON if preset else OFF
            if values and (wanted := self.choose(label, list(values), None if preset is None else str(preset))):
                changes[each["id"]] = values[wanted]
            elif each["type"] == "textinput" and (not preset or self.answers.chosen(label)):
                changes[each["id"]] = self.answers.text(label)
        return changes

    async def _upload(self, label: str, accepted: Any) -> Any:
        name, content, mime = self.answers.upload(label, list(accepted))
        return await self._session.persist_file(name=name, mime=mime, content=content)

    async def _hear(self, event: str, data: Any) -> None:
        if event == "action":
            self._buttons[data.get("label") or data["name"]] = data
        elif event == "remove_action":
            self._buttons = {label: each for label, each in self._buttons.items() if each["id"] != data["id"]}
        elif event == "chat_settings":
            self._settings = [each for tab in data for each in tab.get("inputs", [tab])]
        elif event == "new_message" and re.search("error|fail|missing|please", data.get("output") or "", re.I):
            self.warnings.append(data["output"])

    async def _answer(self, event: str, data: Any, timeout: object = None) -> Any:
        """A question that the agents ask goes to the scripted person. Any other gets what lets the chat go on."""
        if event != "ask":
            return None
        spec, question, by_agents = data["spec"], data["msg"].get("output") or "", INSIDE.get() is not None
        if not by_agents and next(self._questions) >= MOST_QUESTIONS:
            raise asyncio.CancelledError
        if spec["type"] == "file":
            return [await self._upload(question, spec["accept"])]
        if spec["type"] == "action":
            offered = [each for each in self._buttons.values() if each["id"] in spec["keys"]]
            refusals = [each for each in offered if REFUSES.search(f"{each.get('label')} {each['name']}")]
            if by_agents and await _person(f"{question}\n[y/n]") == "n":
                return (refusals or offered)[-1]
            labels = {each.get("label") or each["name"]: each for each in offered if each not in refusals}
            return labels.get(self.choose(question[:60], list(labels), None) or "", offered[0])
        if spec["type"] != "text":
            return {"submitted": True}
        said = await _person(question) if by_agents else "yes" if IS_A_GATE.search(question) else GO_ON
        return _step(self.answers.text(question) if said == GO_ON else said)


async def _person(prompt: str) -> str:
    try:
        return await asyncio.to_thread(builtins.input, prompt)
    except EOFError:
        # What Chainlit gets from a browser at which nobody answers.
        from socketio.exceptions import TimeoutError

        raise TimeoutError from None


def _step(text: str) -> dict[str, Any]:
    return {"id": str(uuid4()), "name": "User", "type": "user_message", "output": text, "createdAt": ""}


def _free_loop() -> asyncio.AbstractEventLoop:
    """Visitors share a loop, as in its server, unless one of them is held in a call that blocks it or runs it."""

    async def is_nested() -> bool:
        return any(frame.f_code.co_name == "run_until_complete" for frame, _ in traceback.walk_stack(None))

    for loop in _loops:
        nested = asyncio.run_coroutine_threadsafe(is_nested(), loop)
        if wait([nested], BLOCKED_SECONDS).done and not nested.result():
            return loop
    _loops.append(loop := asyncio.new_event_loop())
    threading.Thread(target=_run_loop, args=[loop], daemon=True).start()
    return loop


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    loop.run_forever()


def _call_hook(name: str) -> None:
    if hook := getattr(config.code, name, None):
        asyncio.run_coroutine_threadsafe(hook(), _free_loop()).result()


def _note_failure(record: logging.LogRecord) -> bool:
    """Chainlit catches what a handler raises, and only logs it."""
    if _pages and record.exc_info and record.exc_info[1]:
        _pages[0].failures.append(describe(record.exc_info[1]))
    return True
