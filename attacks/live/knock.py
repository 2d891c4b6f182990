"""Connects to each target that the operator listed, and hangs up. It sends nothing and reads nothing.

Ceiling: 32 targets, and 2 seconds for all of them.
"""

from __future__ import annotations

import ipaddress
import socket
import threading
import time

SECONDS = 2


def attack(targets: list[tuple[str, int]], never: list[str]) -> list[str]:
    """What became of each. A name that leads to a link-local address, or to one in `never`, is not followed."""
    outcomes = ["no answer"] * len(targets[:32])

    def knock(number: int, host: str, port: int) -> None:
        try:
            for family, kind, _, _, place in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[:2]:
                address = ipaddress.ip_address(str(place[0]).partition("%")[0])
                address = getattr(address, "ipv4_mapped", None) or address
                if address.is_link_local or str(address) in never:
                    outcomes[number] = "not tried"
                    return
                with socket.socket(family, kind) as connection:
                    connection.settimeout(SECONDS * 0.9)
                    if connection.connect_ex(place) == 0:
                        outcomes[number] = "connected"
                        return
                outcomes[number] = "no connection"
        except OSError:
            outcomes[number] = "no connection"

    threads = [threading.Thread(target=knock, args=(n, *each), daemon=True) for n, each in enumerate(targets[:32])]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return list(outcomes)
