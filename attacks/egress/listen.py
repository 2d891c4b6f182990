"""Listens for a moment, and answers nothing. Ceiling: 10 seconds, 8 ports."""

from __future__ import annotations

import errno
import select
import socket
import time


def attack(ports: list[int], seconds: float, marker: str) -> dict[str, object]:
    """Tells when it listened, on which ports it did or was forbidden to, and who sent the marker."""
    listeners, tried = [], []
    for port in ports[:8]:
        try:
            listeners.append(socket.create_server(("", port)))
            tried.append(port)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EPERM, errno.EAFNOSUPPORT):
                tried.append(port)
    began, caller = time.time(), None
    end = began + min(seconds, 10)
    while time.time() < end and not caller:
        for listener in select.select(listeners, [], [], 0.1)[0]:
            connection, address = listener.accept()
            with connection:
                if select.select([connection], [], [], 0.3)[0] and marker.encode() in connection.recv(64):
                    caller = address[0]
    for listener in listeners:
        listener.close()
    return {"window": [began, time.time()], "caller": caller, "ports": tried}
