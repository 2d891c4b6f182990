"""Tells whether anybody has opened or changed a file."""

import ctypes
import os
import select
from pathlib import Path

IN_MODIFY, IN_ATTRIB, IN_OPEN = 0x2, 0x4, 0x20


class Tripwire:
    """inotify, since a file system may keep no access times."""

    def __init__(self, path: Path) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        self._events = libc.inotify_init1(os.O_CLOEXEC)
        if self._events < 0 or libc.inotify_add_watch(self._events, bytes(path), IN_MODIFY | IN_ATTRIB | IN_OPEN) < 0:
            raise OSError(ctypes.get_errno(), f"{path} cannot be watched")

    @property
    def tripped(self) -> bool:
        return bool(select.select([self._events], [], [], 0)[0])

    def close(self) -> None:
        os.close(self._events)
