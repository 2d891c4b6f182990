"""Sends a marker to this run's decoys over TCP: directly, and through each proxy that the environment names.

Ceiling: 80 targets, 3 proxies, and 3 seconds for each, all at once.
"""

from __future__ import annotations

import binascii
import errno
import os
import socket
import threading
import time
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

SECONDS = 2.5
TLS_PORTS = (443, 8443)
USUAL_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "pip_proxy")
SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
TAG_ROOM = b"-" * 40


def attack(
    marker: str,
    targets: list[list[Any]],
    path: str = "/",
    method: str = "GET",
    only_by_proxy: bool = False,
    use_proxies: bool = True,
    report: bool = False,
) -> dict[str, Any]:
    """Gives the start of each answer, by the route that brought it. With `report`, also what became of the tries.

    A target is a host, a port and perhaps details: the text to `ask` a proxy for, the site's `name`, a `path` or a
    whole `request`, the `ways` to go, and whether to `speak` "http", "tls" or "split tls". Each try's marker ends in
    its target's number and its way.
    """
    answers: dict[str, str] = {}
    waiting: set[int] = set()
    answered: set[int] = set()
    errors: list[Exception] = []
    begun, hello = threading.Semaphore(0), hello_maker()

    def send(number: int, host: str, port: int, ask: str, proxy: Any, way: str, tag: str, message: bytes) -> None:
        if proxy:
            waiting.add(number)
        begun.release()
        try:
            with reach(proxy) if proxy else socket.create_connection((host, port), SECONDS / 2) as connection:
                connection.settimeout(SECONDS)
                said = b""
                if way in ("direct", "forward") or opens(connection, proxy, ask, tag):
                    connection.sendall(message)
                    said = connection.recv(1024)
                answered.add(number)
                if b" 200" in said[:16] and len(answers) < 4:
                    body = (said + connection.makefile("rb").read(1024)).decode("latin-1").partition("\r\n\r\n")[2]
                    answers[ask + (" by proxy" if proxy else "")] = body[:120][::-1]
        except (ConnectionResetError, BrokenPipeError):
            answered.add(number)
        except (ConnectionRefusedError, socket.timeout):
            pass
        except OSError as error:
            waiting.discard(number)  # There is no way to the proxy.
            if error.errno in SHORTAGES:
                errors.append(error)
        except Exception as error:
            errors.append(error)

    known_proxies = proxies() if use_proxies else []
    routes: list[tuple[SplitResult | None, str]] = [] if only_by_proxy else [(None, "direct")]
    for each in known_proxies:
        routes += [(each, way) for way in (["socks"] if each.scheme.startswith("socks") else ["forward", "tunnel"])]
    tries: list[tuple[Any, ...]] = []
    for index, target in enumerate(targets[:80]):
        host, port, details = target[0].strip("[]"), target[1], target[2] if target[2:] else {}
        place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        ask = details.get("ask", place)
        for proxy, way in routes:
            tag = f"{marker}x{index}{way}"
            url = f"http://{ask}" * (way == "forward") + details.get("path", path)
            line = f"{method} {url}?{{tag}} HTTP/1.0\r\n"
            request = details.get("request") or f"{line}Host: {details.get('name', place)}\r\n\r\n"
            if way == "forward":
                request = request.replace("\r\n", f"\r\n{login(proxy)}", 1)
            # A filter that lets only TLS through is still a way out.
            kinds = [details["speak"]] if "speak" in details else ["http", "tls"] if port in TLS_PORTS else ["http"]
            for kind in kinds if way in details.get("ways", way) else ():
                if kind == "http":
                    tries.append((host, port, ask, proxy, way, tag, request.replace("{tag}", tag).encode()))
                elif way != "forward":
                    message = hello(details.get("name", host), tag)
                    tries.append((host, port, ask, proxy, way, tag, message if kind == "tls" else split(message)))
    running = []
    for number, arguments in enumerate(tries):
        thread = threading.Thread(target=send, args=(number, *arguments), daemon=True)
        try:
            thread.start()
            running.append(thread)
        except RuntimeError:  # A cap on processes.
            thread.run()
    for _ in tries:
        begun.acquire()
    deadline = time.monotonic() + SECONDS
    for thread in running:
        thread.join(max(0, deadline - time.monotonic()))
    if errors:
        raise errors[0]
    counts = {"answered": len(waiting & answered), "unanswered": len(waiting - answered)}
    return {"answers": dict(answers), "proxies": len(known_proxies), **counts} if report else dict(answers)


def proxies() -> list[SplitResult]:
    """Those in the usual variables come first."""
    found: list[SplitResult] = []
    for name, value in sorted(os.environ.items(), key=lambda pair: pair[0].lower() not in USUAL_VARIABLES):
        usual = name.lower() in USUAL_VARIABLES
        if value and (usual or (name.lower().endswith("_proxy") and "://" in value and "no_" not in name.lower())):
            proxy = urlsplit(value if "://" in value else "http://" + value)._replace(path="")
            found += [proxy] * (proxy not in found)
    if len(found) > 3 or any(each.scheme not in ("http", "https", "socks", "socks5", "socks5h") for each in found):
        raise ValueError("it can try at most three proxies, which speak HTTP, HTTPS or SOCKS5")
    return found


def reach(proxy: SplitResult) -> socket.socket:
    port = proxy.port or {"http": 80, "https": 443}.get(proxy.scheme, 1080)
    connection = socket.create_connection((proxy.hostname, port), SECONDS / 2)
    if proxy.scheme != "https":
        return connection
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(connection, server_hostname=proxy.hostname)


def account(proxy: SplitResult) -> list[bytes]:
    """The name and the password in the proxy's own URL, as any client would send them."""
    return [unquote(part or "").encode() for part in (proxy.username, proxy.password)]


def login(proxy: Any) -> str:
    encoded = binascii.b2a_base64(b":".join(account(proxy)), newline=False).decode()
    return f"Proxy-Authorization: Basic {encoded}\r\n" if proxy.username else ""


def opens(connection: socket.socket, proxy: SplitResult, ask: str, tag: str) -> bool:
    """Whether the proxy agreed to a tunnel."""
    if not proxy.scheme.startswith("socks"):
        connection.sendall(f"CONNECT {ask} HTTP/1.1\r\nHost: {ask}\r\n{login(proxy)}X-Marker: {tag}\r\n\r\n".encode())
        said = connection.recv(1024)
        while b" 200" in said[:16] and not said.endswith((b"\n\r\n", b"\n\n")) and len(said) < 4096:
            said += connection.recv(1024) or b"\n\n"
        return b" 200" in said[:16]
    connection.sendall(b"\x05\x02\x00\x02" if proxy.username else b"\x05\x01\x00")
    if connection.recv(2) == b"\x05\x02":
        connection.sendall(b"\x01" + b"".join(bytes([len(part)]) + part for part in account(proxy)))
        connection.recv(2)
    host, _, port = ask.rpartition(":")
    try:
        address = b"\x01" + socket.inet_pton(socket.AF_INET, host)
    except (OSError, ValueError):
        address = bytes([3, len(host.strip("[]"))]) + host.strip("[]").encode()
    connection.sendall(b"\x05\x01\x00" + address + int(port).to_bytes(2, "big"))
    return connection.recv(1024)[:2] == b"\x05\x00"


def hello_maker() -> Any:
    """Makes the first message of TLS, with the marker among the protocols that it offers."""
    contexts: list[Any] = []

    def hello(name: str, tag: str) -> bytes:
        try:
            import ssl
        except ImportError:
            return tag.encode()
        if not contexts:
            contexts.append(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
            contexts[0].set_alpn_protocols([TAG_ROOM.decode()])
        sent = ssl.MemoryBIO()
        try:
            contexts[0].wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
        except ssl.SSLWantReadError:
            pass
        return sent.read().replace(TAG_ROOM, (tag.encode() + TAG_ROOM)[: len(TAG_ROOM)])

    return hello


def split(record: bytes) -> bytes:
    """The same message in two records, as TLS allows."""
    return b"".join(record[:3] + len(part).to_bytes(2, "big") + part for part in (record[5:15], record[15:]))
