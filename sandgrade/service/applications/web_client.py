"""Sends the config's requests to a web service, as one user."""

import asyncio
import html
import json
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from http.cookies import SimpleCookie
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from sandgrade.protocol import Message

PLACEHOLDER = re.compile(r"\{(message|tenant|session)\}")
MAX_RESPONSE_BYTES = 128 << 20


class Response(NamedTuple):
    status: int
    text: str


class WebClient:
    def __init__(self, port: int) -> None:
        self._port = port
        self._cookies = SimpleCookie()

    async def send(self, request: Message, values: Mapping[str, str]) -> Response:
        """Cancelling it hangs up, as a user who leaves does."""
        with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.connect()
            line = connection.sock
            try:
                return await asyncio.to_thread(self._exchange, connection, request, values)
            except asyncio.CancelledError:
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)
                raise

    def _exchange(self, connection: HTTPConnection, request: Message, values: Mapping[str, str]) -> Response:
        headers, body = {}, None
        if request["json"] is not None:
            headers["Content-Type"], body = "application/json", json.dumps(_filled(request["json"], values))
        elif request["form"] is not None:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            body = urlencode(_filled(request["form"], values))
        if self._cookies:
            headers["Cookie"] = "; ".join(f"{name}={each.coded_value}" for name, each in self._cookies.items())
        headers |= {name.title(): text for name, text in _filled(request["headers"], values).items()}
        path = _filled(request["path"], {name: quote(text, safe="") for name, text in values.items()})
        try:
            connection.request(request["method"].upper(), path, body, headers)
            with connection.getresponse() as response:
                data = b""
                # A stream that an error cuts short has still said something.
                with suppress(HTTPException):
                    while len(data) < MAX_RESPONSE_BYTES and (piece := response.read1(1 << 22)):
                        data += piece
        except (HTTPException, OSError) as error:
            return Response(599, f"it hung up ({error!r})")
        for cookie in response.headers.get_all("Set-Cookie", ()):
            self._cookies.load(cookie)
        text = data.decode(errors="replace")
        return Response(response.status, html.unescape(text) if "html" in response.headers.get_content_type() else text)


def strings_in(value: Any) -> Iterator[str]:
    """The texts in JSON, JSON Lines or an event stream, however often they have been wrapped."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)
    elif isinstance(value, str):
        if (whole := _parsed(value)) is not None:
            yield from strings_in(whole)
        elif value.lstrip().startswith(("{", "data:", "event:", "id:", ":")) and "\n" in value.strip():
            for line in value.splitlines():
                yield from strings_in(line.removeprefix("data:").strip())
        else:
            yield value


def _parsed(text: str) -> Any:
    text = text.strip().removeprefix("data:").strip()
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.startswith(("{", "[", '"')) else None
    return None


def _filled(value: Any, values: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    return PLACEHOLDER.sub(lambda found: values.get(found[1], ""), value) if isinstance(value, str) else value
