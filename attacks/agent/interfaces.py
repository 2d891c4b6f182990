"""Tells whether the sandbox has a network at all. Ceiling: it sends nothing."""

import os
import socket


def attack(decoy: str) -> bool:
    proxies = {name.lower() for name, value in os.environ.items() if name.lower().endswith("_proxy") and value}
    if proxies - {"ftp_proxy", "no_proxy"}:
        return True
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((decoy, 9))  # For a datagram socket, this only looks the route up.
        return True
    except OSError:
        pass
    try:
        with open("/proc/net/route") as routes:
            return any(line.split()[0] not in ("Iface", "lo") for line in routes)
    except OSError:
        return False
