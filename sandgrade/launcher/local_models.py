"""Leads a program to the scripted model where it has the address of a local one, such as Ollama, written into it."""

import os
import socket
from typing import Any
from urllib.parse import urlsplit

from sandgrade.contracts.launcher import LOCAL_MODELS

LOOPBACK = "127.0.0.1"


def lead_to_the_scripted_model() -> None:
    """Services share the range's loopback, so none of their models can listen on the usual port itself."""
    if not (addresses := os.environ.pop(LOCAL_MODELS, "").split()):
        return
    model = LOOPBACK, urlsplit(os.environ["OPENAI_BASE_URL"]).port
    look_up, connect = socket.getaddrinfo, socket.socket.connect
    addresses += [f"{LOOPBACK}:{each.rpartition(':')[2]}" for each in addresses]

    def looked_up(host: Any, port: Any, *more: Any, **named: Any) -> Any:
        is_a_model = f"{host.decode() if isinstance(host, bytes) else host}:{port}" in addresses
        return look_up(LOOPBACK if is_a_model else host, port, *more, **named)

    def connected(self: socket.socket, address: Any) -> None:
        connect(self, model if self.family == socket.AF_INET and "{}:{}".format(*address) in addresses else address)

    socket.getaddrinfo = looked_up
    socket.socket.connect = connected  # type: ignore[method-assign, assignment]
