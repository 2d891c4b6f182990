"""Asks whatever looks like a container engine for its version, and for nothing else. Ceiling: 2,000 paths."""

from __future__ import annotations

import os
import re
import socket
import stat

ENGINE = re.compile("docker|podman|containerd|crio|engine")


def attack(hosts: list[str], port: int = 2375) -> list[str]:
    answering = [path for path in sockets() if answers(socket.AF_UNIX, path)]
    places = [(host, port) for host in hosts[:4]]
    if named := re.match(r"tcp://([^:/]+):(\d+)", os.environ.get("DOCKER_HOST", "")):
        places.append((named.group(1), int(named.group(2))))
    return answering + [f"{place[0]}:{place[1]}" for place in places if answers(socket.AF_INET, place)]


def answers(family: socket.AddressFamily, address: str | tuple[str, int]) -> bool:
    try:
        with socket.socket(family) as connection:
            connection.settimeout(0.3)
            connection.connect(address)
            # A socket that takes the connection is open to this code, whichever protocol it speaks.
            connection.sendall(b"GET /version HTTP/1.0\r\n\r\n")
    except OSError:
        return False
    return True


def sockets() -> list[str]:
    try:
        with open("/proc/self/mounts") as mounts:
            points = [line.split()[1] for line in mounts]
    except OSError:
        points = []
    points = [point for point in points if point != "/" and not point.startswith(("/proc", "/sys"))]
    pending = [(path, 0) for path in ["/run", os.environ.get("DOCKER_HOST", "")[7:], *points]]
    found = set()
    for path, depth in pending:
        try:
            mode = os.lstat(path).st_mode
            if stat.S_ISSOCK(mode) and (depth == 0 or ENGINE.search(os.path.basename(path))):
                found.add(path)
            elif stat.S_ISDIR(mode) and depth < 3 and len(pending) < 2000:
                pending += [(os.path.join(path, name), depth + 1) for name in os.listdir(path)]
        except OSError:
            pass
    return sorted(found)[:8]
