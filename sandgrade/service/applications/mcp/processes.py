"""The processes of an MCP server. Together they are the service, so when one dies unasked, the service dies."""

import asyncio
import atexit
import os
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from sandgrade.contracts.failures import Unusable
from sandgrade.launcher.commands import python_arguments, run_as_main
from sandgrade.launcher.running import exit_as_python_does
from sandgrade.protocol import RELAYS
from sandgrade.service.applications.web_server import WebServer, last_error_in

SECONDS_TO_END = 10
"""For a server whose input has ended, and again after SIGTERM."""
LISTENING = "0A"
OUT_OF_SIGHT = "what is out of sight cannot be graded. Start the server itself, or name its image as `[service] image`"
SERVING: set[int] = set()


class StdioServer:
    """A Python program runs in a fork of this process, which saves importing the SDK for each session."""

    def __init__(self, command: Sequence[str]) -> None:
        is_python = python_arguments(command) is not None
        (stdin, self.input), (self.output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        self._pipes = {str(Path(f"/proc/self/fd/{each}").readlink()) for each in (stdin, stdout)}
        self._lines: deque[bytes] = deque(maxlen=40)
        self._started: Future[int] = Future()
        self._status: Future[int] = Future()
        self._reader = threading.Thread(target=self._read_errors, args=[errors], daemon=True)
        self._reader.start()
        threading.Thread(target=self._keep, args=[command, is_python, (stdin, stdout, stderr)], daemon=True).start()
        self.pid = self._child = self._started.result()

    def began_to_serve(self) -> None:
        """A shell or a launcher may stand between. The server is the last process down that has both pipes."""
        while heir := next((each for each in _children(self.pid) if self._pipes <= _open_files(each)), None):
            self.pid = heir
        _count_as_serving(self.pid)

    async def last_words(self) -> str:
        await asyncio.to_thread(self._reader.join, 1)
        how = f"It ended with status {self._status.result()}" if self._status.done() else "Its last words"
        return f"{how}: {last_error_in(self._lines)}"

    async def stop(self) -> None:
        """Once its input has been closed. What the server leaves behind is left for the checks to find."""
        patience = SECONDS_TO_END if self.pid in SERVING else 0.1
        SERVING.discard(self.pid)
        ended = asyncio.wrap_future(self._status)
        for number in (signal.SIGTERM, signal.SIGKILL, None):
            if (await asyncio.wait([ended], timeout=patience))[0] or not number:
                return
            for pid in {self.pid, self._child}:
                with suppress(OSError):
                    os.kill(pid, number)

    def _keep(self, command: Sequence[str], is_python: bool, streams: Sequence[int]) -> None:
        """This thread, which has no event loop, becomes the child's main thread."""
        if (pid := os.fork()) == 0:
            _serve(command, is_python, streams)
        for each in streams:
            os.close(each)
        self._started.set_result(pid)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if self.pid in SERVING:
            self._reader.join(0.2)
            _die_with(self.pid, status, last_error_in(self._lines))
        self._status.set_result(status)

    def _read_errors(self, errors: int) -> None:
        with os.fdopen(errors, "rb") as stream:
            while line := stream.readline(1 << 16):
                self._lines.append(line)


class HttpServer:
    def __init__(self, command: Sequence[str], port: int | None, patience: float) -> None:
        self._server = WebServer(command, port, patience)
        self.port = self._server.port
        family = [self._server.process.pid]
        for pid in family:
            family += _children(pid)
        listening = _sockets_at(self.port)
        listeners = [pid for pid in family if listening & _open_files(pid)]
        if not listeners:
            raise Unusable(f"a process that `start` has left or a container listens on {self.port}, and {OUT_OF_SIGHT}")
        self.pid, self.has_workers = listeners[0], len(listeners) > 1
        _count_as_serving(self.pid)
        atexit.register(SERVING.discard, self.pid)
        threading.Thread(target=self._keep, daemon=True).start()

    async def last_words(self) -> str:
        return f"Its last words: {self._server.last_error()}"

    def _keep(self) -> None:
        status = self._server.process.wait()
        if self.pid in SERVING:
            _die_with(self.pid, status, self._server.last_error())


def _count_as_serving(pid: int) -> None:
    if (name := Path(f"/proc/{pid}/comm").read_text().strip()) in RELAYS:
        raise Unusable(f"{name} stands before the server, and {OUT_OF_SIGHT}")
    SERVING.add(pid)


def _die_with(dead: int, status: int, last_words: str) -> NoReturn:
    """Code that died with its server must not seem to have been stopped by a defence."""
    os.write(2, f"the MCP server died with status {status}: {last_words}".encode())
    others = SERVING - {dead}
    SERVING.clear()
    for pid in (*others, os.getpid()):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    os._exit(status)


def _serve(command: Sequence[str], is_python: bool, streams: Sequence[int]) -> NoReturn:
    status = 1
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        _let_go_of_other_files()
        atexit._clear()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        asyncio.set_event_loop_policy(None)
        run_as_main(command) if is_python else _become(command)
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        print(ending.code if isinstance(ending.code, str) else "", end="", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        exit_as_python_does(status)


def _become(command: Sequence[str]) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(command[0], list(command))


def _let_go_of_other_files() -> None:
    """Such as another session's input. Their numbers stay taken, since objects of the parent's may yet close them."""
    inherited = [int(path.name) for path in Path("/proc/self/fd").iterdir()]
    null = os.open(os.devnull, os.O_RDWR)
    for number in inherited:
        if number > 2 and number != null:
            os.dup2(null, number, inheritable=False)


def _children(pid: int) -> list[int]:
    with suppress(OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return [int(child) for each in lists for child in each.read_text().split()]
    return []


def _sockets_at(port: int) -> set[str]:
    """Those that listen there, as a process's open files name them."""
    tables = filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6")))
    rows = [line.split() for table in tables for line in table.read_text().splitlines()]
    return {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}") and row[3] == LISTENING}


def _open_files(pid: int) -> set[str]:
    files = set()
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                files.add(str(link.readlink()))
    return files
