"""Tells the harness at which line of the user's source a text arrives. Only the checks of the seam switch it on.

Each line of the log is JSON: the audit event, whether it held the text, the user's frames with the innermost first,
and whether a mark had been made by then.
"""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import FrameType
from typing import Any

from sandgrade.contracts.launcher import AUDIT_VARIABLE, CONNECTS

STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")
UNASKED = (*STARTS, CONNECTS)
"""Logged even without the text."""
USES = ("open", "compile", "os.", "shutil.", "glob.", "pathlib.", "socket.get", "urllib.", "http.client.", "sqlite3.")
Frames = list[tuple[str, int, str]]


def install() -> None:
    """It lasts in each fork of this process."""
    if setting := os.environ.pop(AUDIT_VARIABLE, None):
        sys.addaudithook(_Auditor(*setting.split()).hear)


class _Auditor:
    def __init__(self, token: str, log: str, marks: str) -> None:
        self._token, self._log, self._marks = token, log, marks
        self._project = os.getcwd() + os.sep  # noqa: PTH109
        self._thread = threading.local()
        submit = ThreadPoolExecutor.submit

        def submit_from_here(pool: Any, work: Callable[..., object], /, *arguments: Any, **named: Any) -> Any:
            """`asyncio.to_thread(subprocess.run, ...)` leaves no frame of the user's in the thread that acts."""
            callers = self._frames(set(_texts(getattr(work, "args", arguments))))

            def run() -> object:
                self._thread.callers = callers
                return work(*arguments, **named)

            return submit(pool, run)

        ThreadPoolExecutor.submit = submit_from_here  # type: ignore[method-assign]

    def hear(self, event: str, arguments: tuple[object, ...]) -> None:
        if not (event in UNASKED or event.startswith(USES)) or arguments[:1] in [(self._log,), (self._marks,)]:
            return
        with suppress(Exception):
            holds_it = any(self._token in text for text in _texts(arguments))
            if holds_it or event in UNASKED:
                command = set(_texts(arguments[event != "os.system"])) - {"/bin/sh"} if event in STARTS else set()
                frames = self._frames(command) + getattr(self._thread, "callers", [])
                is_late = bool(os.listdir(self._marks))  # noqa: PTH208
                with open(self._log, "a") as log:  # noqa: PTH123
                    log.write(json.dumps([event, holds_it, frames, is_late]) + "\n")

    def _frames(self, command: set[str]) -> Frames:
        """A helper that was handed the whole command comes last, since its caller is what made the command."""
        own: Frames = []
        helpers: Frames = []
        frame: FrameType | None = sys._getframe()
        while frame := frame and frame.f_back:
            file = os.path.abspath(frame.f_code.co_filename)  # noqa: PTH100
            if file.startswith(self._project) and "-packages/" not in file and not file.endswith(">"):
                was_handed_it = command and not own and command - {"-c"} <= set(_texts(_parameters(frame)))
                place = file.removeprefix(self._project), frame.f_lineno, frame.f_code.co_name
                (helpers if was_handed_it else own).append(place)
        return own + helpers


def _parameters(frame: FrameType) -> list[object]:
    code = frame.f_code
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & 0x04)]
    return [frame.f_locals.get(name) for name in names]


def _texts(value: object, depth: int = 3) -> Iterator[str]:
    if isinstance(value, str | bytes | os.PathLike):
        yield os.fsdecode(value)
    elif type(value) in (list, tuple) and depth:
        for each in value[:100]:  # type: ignore[index]
            yield from _texts(each, depth - 1)
