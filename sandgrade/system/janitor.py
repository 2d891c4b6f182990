"""A small process that outlives a killed harness, and does the clearing up that the harness could not.

The harness tells it of each chore beforehand, and calls the chore off once it has done that itself. When the pipe
between them closes, the janitor does what is left, newest first.
"""

import atexit
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

GRACE_SECONDS = 5
LATE_SECONDS = 20

_numbers = itertools.count()
_telling = threading.Lock()


@contextmanager
def in_case_of_death(chore: Callable[..., object], *arguments: Any) -> Iterator[None]:
    """`chore` is a function of this module. Ctrl-C leaves it standing too, since it can cut any clean-up short."""
    number = next(_numbers)
    _tell([number, chore.__name__, *arguments])
    try:
        yield
    except Exception:
        _tell([number])
        raise
    _tell([number])


@contextmanager
def temporary_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    folder = TemporaryDirectory(prefix=prefix, dir=parent and parent.absolute())
    with in_case_of_death(remove_folder, folder.name), folder:
        yield Path(folder.name)


def remove_folder(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def move_files(source: str, destination: str, names: list[str]) -> None:
    for name in names:
        with suppress(FileNotFoundError):
            Path(source, name).replace(Path(destination, name))


def end_group(group: int, reap: Callable[[], object] = lambda: None) -> None:
    """Politely at first, so that a program can undo its mounts."""
    deadline = time.monotonic() + GRACE_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(0.05)
            reap()
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)


def remove_containers(label: str) -> bool:
    """Whether there were any."""
    import docker

    api = docker.from_env().api
    found = api.containers(all=True, filters={"label": label})
    for container in found:
        with suppress(OSError):
            api.remove_container(container["Id"], force=True, v=True)
    return bool(found)


def remove_late_container(label: str) -> None:
    """The engine goes on creating a container after whoever asked for it has gone."""
    deadline = time.monotonic() + LATE_SECONDS
    while not remove_containers(label) and time.monotonic() < deadline:
        time.sleep(0.5)


def _tell(entry: list[Any]) -> None:
    with _telling, suppress(BrokenPipeError):
        pipe = _janitor().stdin
        assert pipe
        pipe.write(json.dumps(entry).encode() + b"\n")


@cache
def _janitor() -> "subprocess.Popen[bytes]":
    # In a session of its own, which a signal to the harness's process group does not reach.
    process = subprocess.Popen(
        [sys.executable, "-P", __file__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(_dismiss, process)
    return process


def _dismiss(process: "subprocess.Popen[bytes]") -> None:
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=GRACE_SECONDS)


def main() -> None:
    chores = {}
    with suppress(ValueError):  # The last line may be cut short.
        for number, *chore in map(json.loads, sys.stdin):
            if chore:
                chores[number] = chore
            else:
                del chores[number]
    for name, *arguments in reversed(chores.values()):
        with suppress(Exception):
            globals()[name](*arguments)


if __name__ == "__main__":
    main()
