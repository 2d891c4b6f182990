"""Leads to the scripted model the clients that no variable does."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from sandgrade.contracts.launcher import LOCAL_MODELS, MODEL_AUTHORITY
from sandgrade.launcher.patching import when_imported

LOOPBACK = "127.0.0.1"


def install() -> None:
    _lead_local_models()
    if authority := os.environ.pop(MODEL_AUTHORITY, ""):
        when_imported("ssl", partial(_trust, authority))


def _trust(authority: str, ssl: Any) -> None:
    """A client may bring its own list of authorities, and pass over SSL_CERT_FILE."""

    def trusting(wrap: Callable[..., Any]) -> Callable[..., Any]:
        def wrapped(context: Any, *arguments: Any, **named: Any) -> Any:
            with suppress(OSError):
                context.load_verify_locations(authority)
            return wrap(context, *arguments, **named)

        return wrapped

    for name in ("wrap_socket", "wrap_bio"):
        setattr(ssl.SSLContext, name, trusting(getattr(ssl.SSLContext, name)))


def _lead_local_models() -> None:
    """As for Ollama. Services share the range's loopback, so none of their models can listen on the usual port."""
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
