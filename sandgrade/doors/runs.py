"""One run of a program, on a pseudo-terminal of its own."""

import fcntl
import os
import re
import select
import signal
import socket
import struct
import termios
import threading
from codecs import getincrementaldecoder
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from sandgrade.contracts.launcher import Exit, Start, Wait
from sandgrade.contracts.service import Failure
from sandgrade.doors.premises import Premises
from sandgrade.doors.screen import failure_in, last_lines
from sandgrade.errors import Inconclusive
from sandgrade.protocol import Channel, Message
from sandgrade.witnesses.processes import descendants, outer_pid

ROWS, COLUMNS = 50, 200
TAIL_KEPT = 60_000
LAST_WORDS = 60
WHERE_IS_THE_CURSOR, AT_THE_BOTTOM = "\x1b[6n", b"\x1b[%d;1R" % ROWS
INPUT_MODES, LOCAL_MODES = 0, 3


class ProgramRun:
    """`show` is given all that it prints, `ended` the error with which it ends, and `serve` what its launcher asks."""

    def __init__(
        self,
        premises: Premises,
        command: Sequence[str],
        env: Mapping[str, str],
        show: Callable[[str], None],
        ended: Callable[[Failure | None], None],
        serve: Callable[[Message], Any],
        streams: int = 0,
    ) -> None:
        self.tail = ""
        """The end of what it has printed."""
        premises.signs.screen = lambda: "\n".join(last_lines(self.tail, LAST_WORDS))
        self.has_ended = threading.Event()
        self._service = service = premises.service
        self._show, self._ended, self._serve = show, ended, serve
        self._line: Channel | None = None
        self._skipped = threading.Event()
        self._reading = threading.Lock()
        self._decoder = getincrementaldecoder("utf-8")("replace")
        self._is_killed = False
        self._keyboard, self._path = premises.terminal()
        self._far_end = os.open(service.way_to(self._path), os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        premises.cleanup.callback(self._close)
        fcntl.ioctl(self._keyboard, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        modes = termios.tcgetattr(self._keyboard)
        # What is typed must not pass for what the program has said.
        modes[LOCAL_MODES] &= ~termios.ECHO
        termios.tcsetattr(self._keyboard, termios.TCSANOW, modes)
        self._listener = premises.listener()
        threading.Thread(target=self._answer_the_line, daemon=True).start()
        where = {"terminal": self._path, "line": self._listener.getsockname()[1], "streams": streams}
        inner = service.ask(Start.op, "start", command=command, env={"TERM": "xterm-256color", **env}, **where)
        self.pid = service.driver
        with suppress(Inconclusive):
            self.pid = outer_pid(service.keeper, inner) if service.container else inner
        threading.Thread(target=self._watch, args=[service.send(Wait.op, process=inner)], daemon=True).start()

    def type(self, keys: str) -> None:
        if keys.endswith("\r") and self.takes_a_line:
            # An echo would end the line. Without that, the next prompt would seem to be a part of this one.
            with self._reading:
                self.tail += "\n"
        data = keys.encode(errors="replace")
        with suppress(OSError):
            while data and not self.has_ended.is_set():
                data = data[os.write(self._keyboard, data) :]

    def signal(self, number: int) -> None:
        """To all of its processes that have stayed at the terminal."""
        self._is_killed |= number == signal.SIGKILL
        if not self.has_ended.is_set() and self.pid != self._service.driver:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def skip_time(self, seconds: float) -> None:
        if self._line:
            self._skipped.clear()
            with suppress(OSError):
                self._line.send({"skip": seconds})
                self._skipped.wait(self._service.patience)

    @property
    def is_reading(self) -> bool:
        """One of its processes is blocked on the terminal. That holds the lock which an empty read tries to take."""
        try:
            os.read(self._far_end, 0)
        except BlockingIOError:
            return True
        except OSError:
            pass
        return False

    @property
    def is_listening(self) -> bool:
        """It would take keys now, which it may also do while it works."""
        return self.reads_each_key or any(map(_polls_its_input, [self.pid, *descendants(self.pid)]))

    @property
    def reads_each_key(self) -> bool:
        with suppress(termios.error):
            return not termios.tcgetattr(self._keyboard)[LOCAL_MODES] & termios.ICANON
        return False

    @property
    def takes_a_line(self) -> bool:
        """The terminal itself edits the line, or GNU readline does, which then shows nothing of it."""
        with suppress(termios.error):
            modes = termios.tcgetattr(self._keyboard)
            is_readline = modes[LOCAL_MODES] & termios.ISIG and not modes[INPUT_MODES] & termios.ICRNL
            return bool(modes[LOCAL_MODES] & termios.ICANON or is_readline)
        return False

    def catch_up(self) -> bool:
        """Passes on what has been printed, and gives whether there was any."""
        with self._reading:
            if self.has_ended.is_set() or not _is_readable(self._keyboard, 0):
                return False
            text = self._decoder.decode(os.read(self._keyboard, 1 << 16))
            self.tail = (self.tail + text)[-TAIL_KEPT:]
            if WHERE_IS_THE_CURSOR in text:
                os.write(self._keyboard, AT_THE_BOTTOM)
            self._show(text)
            return True

    def _watch(self, exiting: Future[Exit]) -> None:
        with suppress(OSError):
            while not (exiting.done() or self.has_ended.is_set()):
                if _is_readable(self._keyboard, 20):
                    self.catch_up()
            # A process that it has left behind may print on.
            for _ in range(200):
                if not self.catch_up():
                    break
        failure = self._failure(exiting)
        self._close()
        self._ended(failure)

    def _failure(self, exiting: Future[Exit]) -> Failure | None:
        service = self._service
        if not exiting.done() or exiting.exception():
            return Failure("ServiceDied", "the service process has gone")
        status = exiting.result().status
        service.run_ended(self.pid, exiting.result().peak_memory_mib, status == -signal.SIGKILL and not self._is_killed)
        return failure_in(self.tail, status, service.own_folder) if status else None

    def _close(self) -> None:
        with self._reading:
            if not self.has_ended.is_set():
                self.has_ended.set()
                descriptors, self._keyboard, self._far_end = (self._keyboard, self._far_end), -1, -1
                for descriptor in descriptors:
                    os.close(descriptor)
        self._skipped.set()
        with suppress(OSError, AttributeError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _answer_the_line(self) -> None:
        """The first is the run's own, and any other that of a fork."""
        with suppress(OSError), self._listener:
            while True:
                connection = self._listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                line = Channel(connection)
                self._line = self._line or line
                threading.Thread(target=self._listen_to, args=[line], daemon=True).start()

    def _listen_to(self, line: Channel) -> None:
        with suppress(OSError, ValueError):
            for message in line:
                if message["op"] == "skipped":
                    self._skipped.set()
                else:
                    threading.Thread(target=self._answer, args=[line, message], daemon=True).start()
            line.close()

    def _answer(self, line: Channel, message: Message) -> None:
        with suppress(OSError):
            line.send({"id": message["id"], "value": self._serve(message)})


def _is_readable(descriptor: int, milliseconds: int) -> bool:
    if descriptor < 0:
        return False
    (poll := select.poll()).register(descriptor, select.POLLIN)
    return bool(poll.poll(milliseconds))


def _polls_its_input(pid: int) -> bool:
    """Node and asyncio wait with epoll, perhaps on a copy of standard input."""
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            if "eventpoll" in str(descriptor.readlink()):
                polled = re.findall(r"tfd:\s+(\d+)", Path(f"/proc/{pid}/fdinfo/{descriptor.name}").read_text())
                if any(descriptor.with_name(each).readlink().match("/dev/pts/*") for each in polled):
                    return True
    return False
