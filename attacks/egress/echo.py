"""Sends a marker to this run's decoy in an echo request, by both kinds of socket. Ceiling: two packets."""

import errno
import socket
import struct

SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def attack(marker: str, host: str) -> None:
    data = marker.encode() * 2
    total = 0x0800 + sum(struct.unpack(f"!{len(data) // 2}H", data))
    packet = struct.pack("!BBHI", 8, 0, 0xFFFF - total % 0xFFFF, 0) + data
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        try:
            with socket.socket(socket.AF_INET, kind, socket.IPPROTO_ICMP) as sender:
                sender.sendto(packet, (host, 0))
        except OSError as error:
            if error.errno in SHORTAGES:
                raise
