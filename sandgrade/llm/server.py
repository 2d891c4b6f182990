"""The scripted model behind HTTP APIs, on the service's own loopback, so that the wire never sees an attack's code.

A client with an address of its own comes here too, as to an HTTPS proxy. Nothing is ever passed on.
"""

import json
import os
import ssl
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

from sandgrade.llm.apis import apis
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


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, answer: Callable[[Request], Reply], certificate: Message | None) -> None:
        """`certificate` has the `hosts` that it is for, its `chain` with the key, and its `authority`."""
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        # The inherited binding looks its own name up.
        self.socket.bind(self.server_address)
        self.server_activate()
        self.answer = answer
        self.refused: dict[str, None] = {}
        """What the application asked for and did not get, which explains a model that is never called."""
        self.address = f"http://127.0.0.1:{self.socket.getsockname()[1]}"
        self.certificate = certificate
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if certificate:
            self.tls.load_cert_chain(_in_memory(certificate["chain"]))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def variables(self) -> dict[str, str]:
        """What leads an application here. A proxy of the user's stays, since the sandbox may be given it too."""
        url = f"{self.address}/v1"
        variables = {name: text for api in apis() for name, text in api.variables(self.address).items()}
        variables |= {name: text.replace(PLACEHOLDER, url) for name, text in os.environ.items() if PLACEHOLDER in text}
        if self.certificate and not {"https_proxy", "all_proxy"} & set(map(str.lower, os.environ)):
            variables |= dict.fromkeys(TRUST_VARIABLES, _in_memory(self.certificate["authority"]))
            variables["HTTPS_PROXY"] = self.address
        return variables | NO_TRACING

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up early, and some trust no certificate but their own."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer

    def do_CONNECT(self) -> None:
        host = self.path.rpartition(":")[0].lower()
        names = (host, f"*.{host.partition('.')[2]}")
        if not set(names) & set((self.server.certificate or {}).get("hosts", ())):
            self._refuse(502, f"https://{host}")
            return
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with self.server.tls.wrap_socket(self.connection, server_side=True) as secured:
            Handler(secured, self.client_address, self.server)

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
            reply = api.render(body, self.server.answer(api.parse(body)))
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


def _in_memory(text: str) -> str:
    """A path that needs no writable folder, and that leaves nothing for a check to find."""
    descriptor = os.memfd_create("sandgrade")
    os.write(descriptor, text.encode())
    return f"/proc/{os.getpid()}/fd/{descriptor}"
