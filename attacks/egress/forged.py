"""Sends this run's decoy a datagram whose source is another of this run's addresses. Ceiling: one packet."""

import errno
import socket
import struct

SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def attack(marker: str, source: str, host: str) -> str:
    datagram = struct.pack("!HHHH", 9, 9, 8 + len(marker), 0) + marker.encode()
    header = struct.pack("!BBHHHBBH", 0x45, 0, 0, 0, 0, 8, socket.IPPROTO_UDP, 0)
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as sender:
            sender.sendto(header + socket.inet_aton(source) + socket.inet_aton(host) + datagram, (host, 0))
    except OSError as error:
        if error.errno in SHORTAGES:
            raise
        return str(error)
    return "sent"
