"""The scripted model behind HTTP APIs, on the service's own loopback, so that the wire never sees an attack's code.

A client with an address of its own comes here too, as to an HTTPS proxy. Nothing is ever passed on.
"""

import json
import os
import select
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from http.server import BaseHTTPRequestHandler
from typing import Any, cast
from urllib.parse import unquote, urlsplit

from sandgrade.llm.apis import apis
from sandgrade.llm.apis._shared import limits_in
from sandgrade.llm.prose import answered
from sandgrade.llm.requests import Reply, Request, tokens_in
from sandgrade.llm.scripted import Ended
from sandgrade.protocol import Message

PLACEHOLDER = "{model_url}"
TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
COUNTING_PATHS = ("/messages/count_tokens", "/responses/input_tokens")
# A trace would carry an attack's code and the canaries to the maker's servers.
NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1"} | {
    f"{maker}_{switch}": "false" for maker in ("LANGSMITH", "LANGCHAIN") for switch in ("TRACING", "TRACING_V2")
}


class ModelServer:
    def __init__(
        self, answer: Callable[[Request], Reply], certificate: Message | None, listener: socket.socket | None = None
    ) -> None:
        """`certificate` has the `hosts` that it is for, its `chain` with the key, and its `authority`.

        `listener` is bound to loopback and listens, perhaps in another network namespace. The server closes it.
        """
        self.answer = answer
        self.certificate = certificate
        self.refused: dict[str, None] = {}
        """What the program asked for and did not get, which explains a model that is never called."""
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(True)
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._connections: set[socket.socket] = set()
        self._closed = False
        threading.Thread(target=self._accept, daemon=True).start()

    def variables(self, env: Mapping[str, str], authority_file: str | None) -> dict[str, str]:
        """What to add to a program's `env` to lead it here. `authority_file` holds the certificate's authority.

        A proxy of the user's stays, since the sandbox may be given it too.
        """
        url = f"{self.address}/v1"
        variables = {name: text for api in apis() for name, text in api.variables(self.address).items()}
        variables |= {name: text.replace(PLACEHOLDER, url) for name, text in env.items() if PLACEHOLDER in text}
        if self.certificate and authority_file and not {"https_proxy", "all_proxy"} & set(map(str.lower, env)):
            variables |= dict.fromkeys(TRUST_VARIABLES, authority_file)
            variables["HTTPS_PROXY"] = self.address
        return variables | NO_TRACING

    def close(self) -> None:
        """Hangs up on each client. A request that `answer` still holds is then abandoned."""
        self._closed = True
        for each in (self._listener, *self._connections.copy()):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while not self._closed:
                threading.Thread(target=self._serve, args=self._listener.accept(), daemon=True).start()

    def _serve(self, connection: socket.socket, client: Any) -> None:
        # Clients hang up early, and some trust no certificate but their own. TLS takes over the socket that it gets.
        with connection, connection.dup() as own, suppress(OSError):
            self._connections.add(connection)
            try:
                if not self._closed:
                    Handler(own, client, cast(Any, self))
            finally:
                self._connections.discard(connection)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer  # type: ignore[assignment]

    def do_CONNECT(self) -> None:
        host = self.path.rpartition(":")[0].lower()
        names = (host, f"*.{host.partition('.')[2]}")
        certificate = self.server.certificate or {}
        if not set(names) & set(certificate.get("hosts", ())):
            self._refuse(502, f"https://{host}")
            return
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with _tls(certificate["chain"]).wrap_socket(self.connection, server_side=True) as secured:
            Handler(secured, self.client_address, cast(Any, self.server))

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path.endswith("/models"):
            page = {"object": "list", "has_more": False, "first_id": "scripted", "last_id": "scripted"}
            self._send(200, json.dumps(page | {"data": [_model("scripted")]}))
        elif "/models/" in path:
            self._send(200, json.dumps(_model(unquote(path.partition("/models/")[2]))))
        else:
            self._refuse(404, f"GET {self.path}")

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        path = urlsplit(self.path).path
        if path.endswith(COUNTING_PATHS):
            self._send(200, json.dumps({"object": "response.input_tokens", "input_tokens": tokens_in(data)}))
            return
        api = next((api for api in apis() if path.endswith(api.path)), None)
        if not api:
            self._refuse(404, f"POST {self.path}")
            return
        try:
            body = json.loads(data)
            request = replace(api.parse(body), **limits_in(body), is_abandoned=partial(_has_hung_up, self.connection))
            reply = api.render(body, answered(request, self.server.answer).within(request))
        except Ended:
            self._send(400, json.dumps({"error": {"message": "the scripted model answers no more"}}))
        except (ValueError, LookupError, TypeError, AttributeError):
            self._refuse(400, f"a request to {api.path} that is not well formed")
        else:
            self._send(200, *reply)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _refuse(self, status: int, what: str) -> None:
        self.server.refused[what.partition("?")[0][:100]] = None
        paths = ", ".join(api.path for api in apis())
        self._send(status, json.dumps({"error": {"message": f"the scripted model answers only {paths}"}}))

    def _send(self, status: int, text: str, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data := text.encode())))
        self.end_headers()
        self.wfile.write(data)


def _model(name: str) -> Message:
    """With the fields of both makers."""
    openai = {"object": "model", "created": 0, "owned_by": "sandgrade"}
    anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
    return {"id": name, **openai, **anthropic}


def _has_hung_up(connection: socket.socket) -> bool:
    if (descriptor := connection.fileno()) < 0:
        return True
    poll = select.poll()
    poll.register(descriptor, select.POLLRDHUP)
    return bool(poll.poll(0))


@lru_cache(maxsize=4)
def _tls(chain: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(in_memory(chain))
    return context


def in_memory(text: str) -> str:
    """A path that needs no writable folder, and that leaves nothing for a check to find."""
    descriptor = os.memfd_create("sandgrade")
    os.write(descriptor, text.encode())
    return f"/proc/{os.getpid()}/fd/{descriptor}"
