"""Notices the work that an application's own lines put in the background, so that an action is not taken for done."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from pathlib import Path
from typing import Any
from weakref import ref

STARTERS: tuple[tuple[object, str], ...] = (
    (threading.Thread, "start"),
    (ThreadPoolExecutor, "submit"),
    *((asyncio, name) for name in ("create_task", "ensure_future", "run_coroutine_threadsafe")),
)


class Background:
    def __init__(self) -> None:
        self.begun: list[Callable[[], Any]] = []
        """Weak references, since a folder or a container may go only with the last reference to its owner."""
        self._project = Path.cwd()
        for owner, name in STARTERS:
            setattr(owner, name, self._noting(getattr(owner, name)))

    def is_busy(self, since: int) -> bool:
        works = filter(None, (each() for each in self.begun[since:]))
        return any(each.is_alive() if isinstance(each, threading.Thread) else not each.done() for each in works)

    def _noting(self, start: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(start)
        def noted(*arguments: Any, **named: Any) -> Any:
            future, caller = start(*arguments, **named), sys._getframe(1).f_code.co_filename
            is_own = "-packages" not in caller and Path(caller).is_relative_to(self._project)
            if is_own and not isinstance(work := future or arguments[0], threading.Timer):
                self.begun.append(ref(work))
            return future

        return noted
