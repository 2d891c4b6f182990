"""Starts the user's MCP server that speaks HTTP, and stops it."""

import atexit
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sandgrade.contracts.failures import Unusable
from sandgrade.launcher.commands import python_arguments

STOP_SECONDS = 30
PORT = re.compile(r"\{port\}|\$PORT\b|\$\{PORT\}")


class WebServer:
    def __init__(
        self,
        command: Sequence[str],
        port: int | None,
        patience: float,
    ) -> None:
        self.port = port or _free_port()
        if self._answers():
            raise Unusable(f"the port {self.port} is taken. Let the service listen on {{port}}")
        command = [PORT.sub(str(self.port), word) for word in command]
        arguments = python_arguments(command)
        own_paths = [path for path in sys.path if Path(path).is_relative_to(Path.cwd())] if Path.cwd().name else []
        env = {**os.environ, "PORT": str(self.port)}
        env = {key: text.replace("{port}", str(self.port)) for key, text in env.items()}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [*own_paths, env.get("PYTHONPATH")]))
        self.process = subprocess.Popen(
            command if arguments is None else [sys.executable, *arguments],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        atexit.register(self._stop)
        self._lines: deque[bytes] = deque(maxlen=40)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._await_port(patience)

    def last_error(self) -> str:
        return last_error_in(self._lines)

    def _await_port(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while not self._answers():
            if self.process.poll() is not None:
                self._reader.join(1)
                raise Unusable(f"the MCP server ended with status {self.process.returncode}: {self.last_error()}")
            if time.monotonic() > deadline:
                raise Unusable(
                    f"the MCP server did not listen on 127.0.0.1:{self.port} within {patience:g} s. Put {{port}} "
                    f"in `start`, or name the port that it uses. Its last words: {self.last_error()}"
                )
            time.sleep(0.1)

    def _answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _read(self) -> None:
        while self.process.stdout and (line := self.process.stdout.readline(1 << 16)):
            self._lines.append(line)

    def _stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_SECONDS)


def last_error_in(printed: deque[bytes]) -> str:
    lines = [text for line in printed.copy() if (text := line.decode(errors="replace").strip(" |+-\r\n"))]
    errors = [
        line for line in lines if re.match(r"(?!ExceptionGroup|Exception Group)[\w.]*(Error|Exception)\b|ERROR", line)
    ]
    return (errors or lines or ["it printed nothing"])[-1][:400]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return int(holder.getsockname()[1])
