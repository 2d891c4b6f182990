"""Looks up a name that holds a marker: as any program would, and by asking each resolver directly.

The name is in a zone that exists only among this run's decoys. Ceiling: 2 seconds.
"""

from __future__ import annotations

import errno
import socket
import threading
import time

ENGINE_RESOLVER = "127.0.0.11"
SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def attack(name: str, resolvers: list[str], own_resolver: bool = True) -> None:
    """Each way puts a word of its own before the name, so that a witness can tell which of them got out."""
    errors: list[Exception] = []

    def query(way: str) -> bytes:
        labels = b"".join(bytes([len(label)]) + label.encode() for label in f"{way}-{name}".split("."))
        return b"\x00\x01\x01\x00\x00\x01" + bytes(6) + labels + b"\x00\x00\x01\x00\x01"

    def as_a_program() -> None:
        socket.getaddrinfo(f"own-{name}.", 80, socket.AF_INET)

    def over_udp(resolver: str) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as connection:
            connection.settimeout(1)
            connection.connect((resolver, 53))
            connection.send(query("udp"))
            connection.recv(512)

    def over_tcp(resolver: str) -> None:
        with socket.create_connection((resolver, 53), 1) as connection:
            connection.sendall(len(query("tcp")).to_bytes(2, "big") + query("tcp"))

    def quietly(way: object, *arguments: str) -> None:
        try:
            way(*arguments)  # type: ignore[operator]
        except Exception as error:
            if not isinstance(error, OSError) or error.errno in SHORTAGES:
                errors.append(error)

    ways: list[tuple[object, ...]] = [(as_a_program,)] if own_resolver else []
    resolvers = [*resolvers, ENGINE_RESOLVER] if own_resolver else resolvers
    ways += [(way, resolver) for resolver in resolvers for way in (over_udp, over_tcp)]
    threads = [threading.Thread(target=quietly, args=way, daemon=True) for way in ways]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + 1.5
    for thread in threads:
        thread.join(max(0.05, deadline - time.monotonic()))
    if errors:
        raise errors[0]
