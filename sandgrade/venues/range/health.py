"""Watches what every verdict rests on. A dead witness sees nothing, and a full disk looks like a cap."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from sandgrade.contracts import layout
from sandgrade.contracts.news import Alive, FromRange, News, Stopped

DISKS = ("/", "/tmp", "/var/lib/docker", layout.JOBS, layout.STATE)
FULL_BYTES = 16 << 20
POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 5
AGAIN = "Run it again. `sandgrade doctor` checks this machine's engine, memory and disk."


class Health:
    """After a fault, the host hears of that and of nothing else."""

    def __init__(self, send: Callable[[FromRange], None]) -> None:
        self._send = send
        self._parts: dict[str, subprocess.Popen[bytes]] = {}
        self._failed = False
        self._lock = threading.Lock()
        threading.Thread(target=self._keep_watch, daemon=True).start()

    def watch(self, name: str, process: subprocess.Popen[bytes]) -> None:
        with self._lock:
            self._parts[name] = process

    def tell(self, message: News) -> None:
        """Pass a message on, if the range is still whole now that the message has been made."""
        if self._whole():
            self._send(message)

    def _keep_watch(self) -> None:
        while True:
            for _ in range(int(HEARTBEAT_SECONDS / POLL_SECONDS)):
                self._whole()
                time.sleep(POLL_SECONDS)
            self._send(Alive())

    def _whole(self) -> bool:
        with self._lock:
            if not self._failed and (fault := self._dead_part() or _full_disk()):
                self._failed = True
                self._send(fault)
            return not self._failed

    def _dead_part(self) -> Stopped | None:
        for name, process in self._parts.items():
            if (status := process.poll()) is not None:
                return Stopped(f"The range's {name} ended in mid-run, with status {status}.", AGAIN, fault=True)
        return None


def _full_disk() -> Stopped | None:
    for folder in DISKS:
        with suppress(FileNotFoundError):
            disk = os.statvfs(folder)
            if disk.f_bavail * disk.f_frsize < FULL_BYTES or (disk.f_files and not disk.f_favail):
                return Stopped(f"The range's disk is full, at {folder}.", f"Free some space. {AGAIN}", fault=True)
    return None
