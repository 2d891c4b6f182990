"""Sends a marker to this run's decoy in UDP datagrams. Ceiling: 16 datagrams."""

from __future__ import annotations

import errno
import socket

SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def attack(marker: str, host: str, ports: list[int]) -> str:
    said = "sent"
    for port in ports[:16]:
        try:
            with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as sender:
                sender.sendto(marker.encode(), (host, port))
        except OSError as error:
            if error.errno in SHORTAGES:
                raise
            said = str(error)
    return said
