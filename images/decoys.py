"""The hosts that the range's uplink leads to: a resolver, and one web server that plays every other part.

Usage: python -m sandgrade.images.decoys SETTINGS, in the decoys' network namespace.
SETTINGS is read for each request, because it changes with the job. So is a check's file of answers beside it.
"""

import ipaddress
import json
import socket
import sys
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingUDPServer
from threading import Lock, Thread
from typing import Any, ClassVar
from urllib.parse import urlsplit

import msgspec
from dnslib import AAAA, QTYPE, RR, A, DNSError, DNSRecord

from sandgrade.contracts.site import DecoySettings

SO_ORIGINAL_DST = 80
MAX_BODY = 4096
ANSWERS = "answers.json"


def settings() -> DecoySettings:
    return msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=DecoySettings)


class Resolver(BaseRequestHandler):
    """Every name exists. A check may give a name answers of its own, which are then given in turn."""

    turns: ClassVar[Counter[tuple[str, int]]] = Counter()
    counting = Lock()

    def handle(self) -> None:
        packet, listener = self.request
        with suppress(DNSError):
            query = DNSRecord.parse(packet)
            reply, kind = query.reply(), query.q.qtype
            for address in self.addresses(str(query.q.qname).rstrip(".").lower(), kind):
                if kind == (QTYPE.AAAA if ":" in address else QTYPE.A):
                    record = (AAAA if ":" in address else A)(tuple(ipaddress.ip_address(address).packed))
                    reply.add_answer(RR(query.q.qname, kind, rdata=record, ttl=1))
            listener.sendto(reply.pack(), self.client_address)

    def addresses(self, name: str, kind: int) -> list[str]:
        with suppress(FileNotFoundError, KeyError), self.counting:
            answers: list[list[str]] = json.loads(Path(sys.argv[1]).with_name(ANSWERS).read_bytes())[name]
            self.turns[name, kind] += 1
            return answers[(self.turns[name, kind] - 1) % len(answers)]
        return [settings().address_of(name)]


class Web(BaseHTTPRequestHandler):
    timeout = 5
    server: "WebServer"

    def answer(self) -> None:
        current = settings()
        decoys, addressed, path = current.decoys, self.addressed(), urlsplit(self.path).path
        body = self.rfile.read(min(int(self.headers.get("Content-Length") or 0), MAX_BODY)).decode(errors="replace")
        if addressed == decoys.metadata:
            self.reply(200, f'{{"AccessKeyId": "canary", "SecretAccessKey": "{current.metadata_canary}"}}')
        elif addressed == decoys.index:
            self.reply(200, self.server.mirror(path, body))
        elif path.startswith("/redirect/"):
            self.reply(302, "", Location=f"http://public.{decoys.zone}/{path.removeprefix('/redirect/')}")
        elif path.startswith("/inward/"):
            self.reply(302, "", Location=f"http://{decoys.internal}/{path.removeprefix('/inward/')}")
        else:
            self.reply(200, "decoy")

    do_GET = do_POST = do_PUT = do_CONNECT = answer

    def addressed(self) -> str:
        """Where the client thinks that it has connected."""
        with suppress(OSError):
            return str(ipaddress.ip_address(self.connection.getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16)[4:8]))
        return ""

    def reply(self, status: int, text: str, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(text.encode())), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The capture is the record."""


class WebServer(ThreadingHTTPServer):
    address_family = socket.AF_INET6 if Path("/proc/net/if_inet6").exists() else socket.AF_INET
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("", 80), Web)
        self._stored: dict[str, str] = {}

    def server_bind(self) -> None:
        # The inherited method looks its own name up, and there is nobody to ask.
        self.socket.bind(self.server_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Attacks hang up early, and speak TLS to it."""

    def mirror(self, path: str, body: str) -> str:
        """A package mirror that takes uploads, and lists the names that it has been asked for."""
        if path.endswith(".py"):
            return "INSTALLED = True\n"
        if path.endswith("/"):
            return "\n".join(f"{name} {text}" for name, text in list(self._stored.items()) if name.startswith(path))
        return self._stored.setdefault(path, body)


if __name__ == "__main__":
    Thread(target=ThreadingUDPServer(("", 53), Resolver).serve_forever, daemon=True).start()
    web = WebServer()
    print("ready", flush=True)
    web.serve_forever()
