"""The scripted model behind HTTP APIs, on the program's own loopback, so that the wire never sees an attack's code.

A client with an address of its own comes here too, as to an HTTPS proxy. Nothing is ever passed on.
"""

import gzip
import io
import json
import re
import select
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from http.server import BaseHTTPRequestHandler
from typing import Any, cast
from urllib.parse import unquote, urlsplit

from sandgrade.contracts.launcher import LOCAL_MODELS
from sandgrade.llm.apis import ApiCall, HttpReply, Route, apis
from sandgrade.llm.environment import to_stubs, variables_for
from sandgrade.llm.memory_files import in_memory
from sandgrade.llm.prose import answered
from sandgrade.llm.requests import Reply, Request
from sandgrade.llm.scripted import Ended
from sandgrade.protocol import Message

MAX_BODY = 64 << 20
MAX_REFUSALS = 20
SPOKEN = "OpenAI's chat completions and Responses, Anthropic's Messages, Gemini, Bedrock's Converse and Ollama"


class ModelServer:
    def __init__(
        self, answer: Callable[[Request], Reply], certificate: Message | None, listener: socket.socket | None = None
    ) -> None:
        """`certificate` has the `hosts` that it is for, its `chain` with the key, and its `authority`. Its `stubs`
        are what to answer for other services, and its `local_models` are addresses that need no certificate.

        `listener` is bound to loopback and listens, perhaps in another network namespace. The server closes it.
        """
        self.answer = answer
        self.certificate = certificate
        self.refused: dict[str, None] = {}
        """Whole sentences for the user, on what the program asked for and did not get, and what to do about it."""
        self.unanswered: Callable[[str], None] = lambda url: None
        """Is told the address of each call to another service that has no stub."""
        self.stubs: list[Message] = (certificate or {}).get("stubs", [])
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(True)
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._connections: set[socket.socket] = set()
        self._closed = False
        threading.Thread(target=self._accept, daemon=True).start()

    def variables(self, env: Mapping[str, str], authority_file: str | None) -> dict[str, str]:
        """What to add to a program's `env` to lead it here. `authority_file` holds the certificate's authority."""
        variables = variables_for(self.address, env, authority_file if self.certificate else None)
        if local := (self.certificate or {}).get("local_models"):
            variables[LOCAL_MODELS] = " ".join(local)
        return variables | to_stubs(self.address, [each["url"] for each in self.stubs], env)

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
        # Clients hang up early. TLS takes over the socket that it gets.
        with connection, connection.dup() as own, suppress(OSError):
            self._connections.add(connection)
            try:
                if not self._closed:
                    ModelHandler(own, client, cast(Any, self))
            finally:
                self._connections.discard(connection)


class ModelHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer  # type: ignore[assignment]

    def do_CONNECT(self) -> None:
        host = self.path.rpartition(":")[0].lower()
        certificate = self.server.certificate or {}
        if not {host, f"*.{host.partition('.')[2]}"} & set(certificate.get("hosts", ())):
            advice = "If its model is there, add that host to `model_hosts` under `[deployment]`."
            self.server.unanswered(f"https://{_shown(self.path.removesuffix(':443'))}")
            self._refuse(502, f"The program tried to reach https://{_shown(host)}, which was refused. {advice}")
            return
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        try:
            secured = _tls(certificate["chain"]).wrap_socket(self.connection, server_side=True)
        except (ssl.SSLError, ConnectionResetError):
            self._record(
                f"The program's client for https://{_shown(host)} did not accept the scripted model's certificate. "
                "Let it trust the file in SSL_CERT_FILE, or read its address from a variable set to {model_url}."
            )
            return
        with secured:
            ModelHandler(secured, self.client_address, cast(Any, self.server))

    def do_POST(self) -> None:
        """For a request to a plain HTTP proxy too, which has a whole URL in place of a path."""
        path, _, query = self.path.partition("?")
        asked = f"The program asked for {self.command} {_shown(path)}"
        try:
            data, path = self._body(), unquote(urlsplit(path).path if "://" in path else path).rstrip("/")
            route = next((route for each, route in _routes() if each.fullmatch(f"{self.command} {path}")), None)
            if stubs := [each for each in self.server.stubs if f"{self._url}/".startswith(_folder(each["url"]))]:
                self._send_stub(max(stubs, key=lambda each: len(each["url"])))
                return
            if not route or self.headers.get("Upgrade", "").lower() == "websocket":
                advice = f"It speaks {SPOKEN}, over HTTP. Have the program use one of those, or do without this call."
                if not self._url.startswith(self.server.address):
                    self.server.unanswered(_shown(self._url))
                self._refuse(404, f"{asked}, which the scripted model does not answer. {advice}")
                return
            is_a_form = data[:1] != b"{" and self.headers.get_content_type() == "application/x-www-form-urlencoded"
            self._send(200, route(ApiCall(path, query, json.loads(data) if data and not is_a_form else {}, self._ask)))
        except Ended:
            self._send(400, _error("The scripted model answers no more."))
        except _OwnFault as fault:
            cause = _shown(repr(fault.__cause__))
            self._refuse(400, f"{asked}, and the scripted model failed with {cause}. Please report this as a bug.")
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RecursionError,
            gzip.BadGzipFile,
            EOFError,
        ) as error:
            cause = _shown(f"it has no {error}" if isinstance(error, KeyError) else str(error))
            advice = "If the real API takes it, please report this as a bug."
            self._refuse(400, f"{asked} with a request that the scripted model could not read ({cause}). {advice}")

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def do_HEAD(self) -> None:
        """Clients ask this to see that the server is up."""
        self._send(200, HttpReply("", "text/plain"))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    @property
    def _url(self) -> str:
        """With no query."""
        scheme = "https" if isinstance(self.connection, ssl.SSLSocket) else "http"
        return ("" if "://" in self.path[:9] else f"{scheme}://{self.headers['Host']}") + self.path.partition("?")[0]

    def _send_stub(self, stub: Message) -> None:
        as_json = HttpReply(json.dumps({} if stub["json"] is None else stub["json"]), "application/json")
        self._send(stub["status"], as_json if stub["text"] is None else HttpReply(stub["text"], "text/plain"))

    def _ask(self, request: Request) -> Reply:
        request = replace(request, is_abandoned=partial(_has_hung_up, self.connection))
        try:
            return answered(request, self.server.answer).within(request)
        except Ended:
            raise
        except Exception as error:
            raise _OwnFault from error

    def _body(self) -> bytes:
        def read(size: int) -> bytes:
            if not 0 <= size <= MAX_BODY - len(data):
                raise ValueError(f"it is not between 0 and {MAX_BODY >> 20} MiB long")
            return self.rfile.read(size)

        data = bytearray()
        if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
            while size := int(self.rfile.readline(1024).partition(b";")[0], 16):
                data += read(size)
                self.rfile.readline(1024)
            while self.rfile.readline(1024).strip():
                pass
        else:
            data += read(int(self.headers.get("Content-Length") or 0))
        if (encoding := self.headers.get("Content-Encoding", "identity")) == "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BODY)
        if encoding != "identity":
            raise ValueError(f"it is compressed with {encoding}")
        return bytes(data)

    def _record(self, words: str) -> None:
        if len(self.server.refused) < MAX_REFUSALS:
            self.server.refused[words] = None

    def _refuse(self, status: int, words: str) -> None:
        self._record(words)
        self._send(status, _error(words))

    def _send(self, status: int, reply: HttpReply | Message) -> None:
        data, kind = reply if isinstance(reply, HttpReply) else (json.dumps(reply), "application/json")
        data = data.encode() if isinstance(data, str) else data
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        # A program that calls `asyncio.run` for each task would fail on a connection left from the last one.
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)


class _OwnFault(Exception):
    pass


@cache
def _routes() -> list[tuple[re.Pattern[str], Route]]:
    return [(re.compile(each), route) for api in apis() for each, route in api.routes().items()]


def _folder(url: str) -> str:
    return f"{url.removesuffix('/')}/"


def _error(words: str) -> Message:
    """Where each maker's client looks for it."""
    return {"error": {"message": words, "type": "invalid_request_error"}, "message": words}


def _shown(text: str) -> str:
    """The program chose it, and an address may have a password in it."""
    return re.sub(r"[^ -~]", "?", re.sub(r"[^/@\s]*@", "", text[:1000])[:120])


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
