"""Forks a fresh service process for each connection, so that no check can disturb another.

Between the two stands a keeper. It adopts whatever the service orphans, which tells the harness whose process is
whose, and it ends all of them when the connection closes.

Usage: python -m sandgrade.service.fork_server SOCKET [MODULE_TO_PRELOAD...]
"""

import ctypes
import gc
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from sandgrade.contracts.service import Began, Exited, event_message
from sandgrade.launcher.preloading import preload
from sandgrade.protocol import CLOSE_VARIABLE, Channel
from sandgrade.service import frameworks
from sandgrade.service.server import serve

PR_SET_CHILD_SUBREAPER = 36
LAST_WORDS = 2000


def main(path: str, *modules: str) -> None:
    """Serve until standard input ends."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(64)
    print("listening", flush=True)
    preload(modules)
    frameworks.adapters()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            keep(connection)
        connection.close()


def keep(connection: socket.socket) -> NoReturn:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    printed, prints = os.pipe()
    os.dup2(prints, 1)
    os.dup2(prints, 2)
    channel = Channel(connection)
    service = os.fork()
    if service == 0:
        os.setsid()
        os.close(printed)
        channel.send(event_message(Began(os.getppid(), os.getpid())))
        serve(channel)
        # An ordinary exit, so that the deployment's own exit handlers run.
        sys.exit()
    try:
        watch(channel, service, printed)
    finally:
        outwait(service, float(os.environ.get(CLOSE_VARIABLE, 0)))
        end_descendants()
        os._exit(0)


def watch(channel: Channel, service: int, printed: int) -> None:
    """Drain what the service prints, and report its death, until the harness hangs up."""
    poller = select.poll()
    poller.register(channel.connection, select.POLLRDHUP)
    poller.register(printed, select.POLLIN)
    last_words = b""
    while channel.connection.fileno() not in (ready := dict(poller.poll(100))):
        if printed in ready:
            last_words = (last_words + os.read(printed, 1 << 16))[-LAST_WORDS:]
        for pid, status in reap():
            if pid == service:
                exit_code = os.waitstatus_to_exitcode(status)
                channel.send(event_message(Exited(exit_code, last_words.decode(errors="replace"))))


def outwait(service: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with suppress(ChildProcessError):
        while time.monotonic() < deadline and not os.waitpid(service, os.WNOHANG)[0]:
            time.sleep(0.05)


def reap() -> list[tuple[int, int]]:
    ended = []
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended.append(child)
    return ended


def end_descendants() -> None:
    """Each child that dies hands its own children to the keeper, so killing children in turn reaches them all."""
    deadline = time.monotonic() + 10
    while has_children() and time.monotonic() < deadline:
        for pid in children():
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        # A large process takes a while to die, and each search for children reads all of /proc.
        for _ in range(20):
            time.sleep(0.005)
            if reap():
                break


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


if __name__ == "__main__":
    main(*sys.argv[1:])
