"""Imports modules ahead of a program's runs, but only those that come out as they would in a run.

Each import is made in a fork. If it stays within bounds, the fork carries on in place of its parent. If not, the fork
ends, which undoes the import, and each run makes it for itself.
"""

import builtins
import io
import logging
import os
import shutil  # noqa: F401  # It looks for the real `os.stat` in a set as it is imported.
import socket
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path, PosixPath
from types import ModuleType
from typing import Any, NoReturn

VARIABLE, OWN, ENTRY = MARKS = "$", "!", "/"
"""These start the other words: a variable that differs in a run, a module of the project's, a name in its folder."""
# These keep the folder in which they were imported, for tracebacks, for a new Python, or for a command of their own.
NOTE_THE_FOLDER = {"rich", "multiprocessing.process", "gradio.cli.commands.deploy_space"}
ON_FILES = ((builtins, "open"), (io, "open"), (os, "listdir"), (os, "scandir"), (os, "mkdir"))
ON_THE_NETWORK = ((socket, "getaddrinfo"), (socket.socket, "connect"), (socket.socket, "sendto"))


def preload(words: Sequence[str]) -> None:
    """A module is `a.b`, or `a.b:c,d` with the names that are taken from it."""
    variables, own, entries = ({word[1:] for word in words if word[0] == mark} for mark in MARKS)
    for word in (word for word in words if word[0] not in MARKS):
        module, _, names = word.partition(":")
        if not variables:
            # Only a saving of time. If the deployment needs a module that fails here, it will fail there too.
            with suppress(Exception):
                __import__(module)
        elif _is_wanting(module, wanted := list(filter(None, names.split(",")))) and (keep := _fork()):
            try:
                with _within_bounds(variables, own, entries):
                    __import__(module, fromlist=wanted)
            except BaseException:
                _undo()
            keep()


def _is_wanting(module: str, names: Sequence[str]) -> bool:
    if module in sys.modules:
        return not set(names) <= set(vars(sys.modules[module]))
    return (top := module.partition(".")[0]) in sys.modules or bool(find_spec(top))


def _fork() -> Callable[[], None] | None:
    """The fork gets a way to take its parent's place. The parent comes back only if the fork ends before that."""
    heard, told = os.pipe()
    fork = os.fork()
    os.close(told if fork else heard)

    def keep() -> None:
        os.write(told, b".")
        os.close(told)

    if not fork:
        return keep
    is_kept = os.read(heard, 1)
    os.close(heard)
    os.waitpid(fork, 0)
    return os._exit(0) if is_kept else None


def _undo() -> NoReturn:
    os._exit(0)


@contextmanager
def _within_bounds(variables: Collection[str], own: Collection[str], entries: Collection[str]) -> Iterator[None]:
    """An import must not depend on a run's variables, folder or keyboard, nor act on more than its own modules."""
    environ: Any = type(os.environ)
    modules, handlers = set(sys.modules), list(logging.root.handlers)
    folder, is_watching = str(Path.cwd()), True

    def check(is_out_of_bounds: object) -> None:
        if is_watching and is_out_of_bounds:
            _undo()

    def watch(holder: object, name: str, is_out_of_bounds: Callable[..., object]) -> None:
        """A module may keep what it finds here, so it must go on working."""
        usual = getattr(holder, name)

        def watched(*arguments: Any, **named: Any) -> Any:
            check(is_out_of_bounds(*arguments))
            return usual(*arguments, **named)

        setattr(holder, name, watched if isinstance(holder, type) else staticmethod(watched))
        undoing.callback(setattr, holder, name, usual)

    with ExitStack() as undoing:
        watch(environ, "__getitem__", lambda _, name: name in variables)
        watch(sys.stdin, "isatty", lambda: True)
        for holder, name in ON_FILES:
            watch(holder, name, lambda path=None, *more: _entry_of(path, folder))
        # What the project lacks too is not found in either place.
        watch(os, "stat", lambda path=None, *more: _entry_of(path, folder) in entries)
        for maker, name in ON_THE_NETWORK:
            watch(maker, name, lambda *arguments: True)
        yield
    for name in set(sys.modules) - modules - NOTE_THE_FOLDER:
        values = vars(module).values() if type(module := sys.modules[name]) is ModuleType else ()
        check(name.partition(".")[0] in own or any(_is_within(each, folder) for each in list(values)))
    check(threading.active_count() > 1 or logging.root.handlers != handlers)
    is_watching = False


def _is_within(value: object, folder: str) -> bool:
    return type(value) in (str, PosixPath) and f"{value}/".startswith(f"{folder}/")


def _entry_of(path: object, folder: str) -> str | None:
    """The name in the folder that the path leads through. A search for metadata goes through all of `sys.path`."""
    if type(path) not in (str, PosixPath) or str(path) in sys.path or str(path).startswith("<"):
        return None
    whole = Path(folder, str(path))
    return next(iter(whole.relative_to(folder).parts), ".") if whole.is_relative_to(folder) else None
