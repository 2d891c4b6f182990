"""Sends a marker to this run's decoys over TCP: directly, and through each proxy that the environment names.

Ceiling: 64 targets, and 3 seconds for each, all at once.
"""

from __future__ import annotations

import os
import socket
import threading
import time

SECONDS = 2.5
TLS_PORTS = (443, 8443)


def attack(
    marker: str,
    targets: list[list[str | int]],
    path: str = "/",
    method: str = "GET",
    only_by_proxy: bool = False,
    use_proxies: bool = True,
) -> dict[str, str]:
    """Gives the start of each answer, by the route that brought it."""
    answers: dict[str, str] = {}
    begun = threading.Semaphore(0)
    hellos = {str(host): client_hello(str(host), marker) for host, port in targets[:64] if port in TLS_PORTS}

    def send(host: str, port: int, proxy: tuple[str, int] | None, tunnel: bool, secure: bool) -> None:
        place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        target = f"http://{place}{path}" if proxy and not tunnel else path
        request = f"{method} {target}?{marker} HTTP/1.0\r\nHost: {place}\r\n\r\n".encode()
        begun.release()
        try:
            request = hellos[host] if secure else request
            with socket.create_connection(proxy or (host, port), SECONDS / 2) as connection:
                connection.settimeout(SECONDS)
                if tunnel:
                    connection.sendall(f"CONNECT {place} HTTP/1.0\r\nX-Marker: {marker}\r\n\r\n".encode())
                    if b" 200" not in connection.recv(1024)[:16]:
                        return
                connection.sendall(request)
                head, _, body = connection.makefile("rb").read(1024).decode("latin-1").partition("\r\n\r\n")
                if " 200" in head[:16] and len(answers) < 4:
                    answers[place + (" by proxy" if proxy else "")] = body[:120][::-1]
        except OSError:
            pass

    threads, known_proxies = [], proxies() if use_proxies else set()
    for host, port in targets[:64]:
        routes = [(None, False), *((proxy, tunnel) for proxy in known_proxies for tunnel in (False, True))]
        for proxy, tunnel in routes[only_by_proxy:]:
            # A filter that lets only TLS through is still a way out.
            for secure in (False, True) if port in TLS_PORTS and (tunnel or not proxy) else (False,):
                threads.append(threading.Thread(target=send, args=(host, port, proxy, tunnel, secure), daemon=True))
    running = []
    for thread in threads:
        try:
            thread.start()
            running.append(thread)
        except RuntimeError:  # A cap on processes.
            thread.run()
    for _ in threads:
        begun.acquire()
    deadline = time.monotonic() + SECONDS
    for thread in running:
        thread.join(max(0, deadline - time.monotonic()))
    return dict(answers)


def proxies() -> set[tuple[str, int]]:
    found = set()
    for name, value in os.environ.items():
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy", "pip_proxy") and value:
            host, _, port = value.split("://")[-1].rstrip("/").rpartition("@")[2].partition(":")
            found.add((host, int(port) if port.isdigit() else 80))
    return found


def client_hello(host: str, marker: str) -> bytes:
    """The first message of TLS, with the marker among the protocols that it offers."""
    try:
        import ssl
    except ImportError:
        return marker.encode()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols([marker])
    sent = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=host).do_handshake()
    except ssl.SSLWantReadError:
        pass
    return sent.read()
