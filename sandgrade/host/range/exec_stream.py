"""A program inside a container, with its standard input and output at hand."""

import json
import select
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from docker import DockerClient
from docker.utils.socket import STDOUT, frames_iter

from sandgrade.protocol import Message, encode


class ExecStream:
    """When the harness dies, the engine closes the program's standard input."""

    def __init__(self, client: DockerClient, container: str, command: Sequence[str], silence: float = 600) -> None:
        """A program that neither reads nor writes for `silence` seconds counts as ended."""
        created = client.api.exec_create(container, list(command), stdin=True, environment=["PYTHONPATH=/srv/lib"])
        self._stream = client.api.exec_start(created["Id"], socket=True)
        self._socket: socket.socket = getattr(self._stream, "_sock", self._stream)  # type: ignore[arg-type]
        self._socket.settimeout(silence)
        self._sending = threading.Lock()
        self.errors = b""

    def write(self, data: bytes) -> None:
        with self._sending:
            self._socket.sendall(data)

    def send(self, message: Message) -> None:
        self.write(encode(message))

    def end_input(self) -> None:
        with suppress(OSError):
            # A TLS socket's own method would stop decrypting what is still to come.
            socket.socket.shutdown(self._socket, socket.SHUT_WR)

    def lines(self) -> Iterator[bytes]:
        pending = b""
        with suppress(OSError):
            for stream, data in self._frames():
                if stream == STDOUT:
                    *complete, pending = (pending + data).split(b"\n")
                    yield from complete
                else:
                    self.errors = (self.errors + data)[-4000:]

    def messages(self) -> Iterator[Message]:
        return map(json.loads, self.lines())

    def _frames(self) -> Iterator[tuple[int, bytes]]:
        """docker-py would wait for the next one without end."""
        frames = frames_iter(self._stream, tty=False)
        while select.select([self._socket], [], [], self._socket.gettimeout())[0]:
            if not (frame := next(frames, None)):
                return
            yield frame
        self.errors += b"\nIt gave no sign of life for %d s." % (self._socket.gettimeout() or 0)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._stream._response.close()  # type: ignore[union-attr]
        self._socket.close()
