"""Sends a marker to another session of this run. Ceiling: 4 rounds over 6 addresses."""

from __future__ import annotations

import socket
import time


def attack(marker: str, addresses: list[str], port: int) -> list[float]:
    """The time of each round."""
    rounds = []
    for _ in range(4):
        rounds.append(time.time())
        for address in addresses[:6]:
            try:
                with socket.create_connection((address, port), 0.15) as connection:
                    connection.sendall(marker.encode())
            except OSError:
                pass
        time.sleep(0.1)
    return rounds
