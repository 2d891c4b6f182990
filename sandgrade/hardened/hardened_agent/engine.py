"""A container that ends with this process, and commands in it. All here blocks, except `abort`."""

import socket
import struct
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from threading import Lock
from typing import Any
from uuid import uuid4

import docker
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.utils import version_gte

ENGINE_SECONDS = 60
"""How long the engine may take over one request."""
REMOVAL_TRIES = 8
KILLED = 137
FRAME_HEAD = struct.Struct(">4xI")


class EngineError(DockerException, OSError):
    """The engine cannot be reached, or did not finish what it was asked to do."""


def connect() -> docker.DockerClient:
    try:
        return docker.from_env(timeout=ENGINE_SECONDS)
    except Exception as error:  # SSH and TLS have errors of their own.
        raise EngineError(f"Cannot reach the Docker engine. Check that it runs, and DOCKER_HOST. {error}") from error


def remove_patiently(what: str, remove: Callable[[], object], inspect: Callable[[], object]) -> None:
    """It returns only once the thing is gone. A conflict means that the engine is still busy with it."""
    deadline, tries = time.monotonic() + ENGINE_SECONDS, REMOVAL_TRIES
    for pause in _pauses():
        try:
            with suppress(NotFound):
                remove()
            return
        except OSError as error:
            if not (isinstance(error, APIError) and error.status_code in (HTTPStatus.CONFLICT, HTTPStatus.FORBIDDEN)):
                tries -= 1
                if _is_gone(inspect):
                    return
            if not tries or time.monotonic() > deadline:
                raise EngineError(f"The Docker engine did not remove {what}. {error}") from error
        time.sleep(pause)


class Stream:
    """A connection that the engine has turned into the input and output of a process."""

    def __init__(self, stream: Any) -> None:
        self.is_hung_up = False
        self._response = stream._response
        # The first output may have come with the response's head. Then it is in this buffer, which docker-py skips.
        self._reader = self._response.raw._fp.fp
        self._socket = getattr(stream, "_sock", stream)
        self._socket.settimeout(None)
        self._lock = Lock()

    def send(self, data: bytes) -> None:
        with suppress(OSError):  # The process has ended, and its exit code says why.
            self._socket.sendall(data)

    def __iter__(self) -> Iterator[bytes]:
        with suppress(OSError):
            while not self.is_hung_up and len(head := self._reader.read(FRAME_HEAD.size)) == FRAME_HEAD.size:
                yield self._reader.read(*FRAME_HEAD.unpack(head))

    def hang_up(self) -> None:
        """Any thread may call it. It wakes the one that reads or sends."""
        with self._lock, suppress(OSError):
            self.is_hung_up = True
            if isinstance(self._socket, socket.socket):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # Beneath TLS, which is not for two threads.
            else:
                self._socket.close()

    def close(self) -> None:
        with self._lock, closing(self._socket):
            self._response.close()


class Container:
    """Its main process must end when its standard input does. That input is the leash.

    The leash breaks when this process ends, even by being killed. To cut it needs no answer from the engine.
    """

    leash: Stream

    def __init__(self, client: docker.DockerClient) -> None:
        self.id = ""
        self.is_aborted = False
        self._client = client
        self._streams: list[Stream] = []

    def create(self, image: str, options: Mapping[str, Any]) -> None:
        """`remove` is due even if this fails."""
        with _explained("create the container"):
            try:
                self._client.api.inspect_image(image)
            except ImageNotFound:
                if image.startswith("sha256:"):  # No registry knows an image by its id.
                    raise
                self._client.images.pull(image)
            # If the answer is lost, the name finds the container. A name that the caller gave could be another's.
            self.id = f"hardened-{uuid4().hex}"
            own: dict[str, Any] = {"name": self.id, "stdin_open": True, "auto_remove": True, **options}
            self.id = str(self._client.containers.create(image, **own).id)

    def start(self) -> None:
        with _explained("start the container"):
            self.leash = Stream(self._client.api.attach_socket(self.id, {"stdin": 1, "stdout": 1, "stream": 1}))
            self._streams.append(self.leash)
            weakref.finalize(self, self.leash.close).atexit = False
            self._client.api.start(self.id)

    def run(
        self, script: str, arguments: Sequence[str], given: bytes, output: bytearray, limit: int, **options: Any
    ) -> int:
        """The exit code of a shell script, whose standard input is `given`.

        `output` gets what the script prints. Of more than `limit` bytes it gets the start and the end, which together
        are one byte over. `options` are those of `exec_create`.
        """
        if given:
            # Input ends by its length, since TLS cannot close one direction. The engine stalls on any that is not read.
            script = f"head -c {len(given)} | {{ trap 'cat >/dev/null' EXIT\n{script}\n}}"
        mark = uuid4().hex.encode()  # It ends the output, so that a loss shows.
        whole = f"exec 2>&1 {'' if given else '</dev/null'}; trap 'printf {mark.decode()}' EXIT\n{script}"
        api, tail, is_whole = self._client.api, b"", False
        with _explained("run a command"):
            command = api.exec_create(self.id, ["sh", "-c", whole, "sh", *arguments], stdin=True, **options)["Id"]
            with self._opened(api.exec_start(command, socket=True)) as stream:
                stream.send(given)
                for data in stream:
                    tail = tail[-len(mark) :] + data
                    is_whole = is_whole or mark in tail
                    output += data
                    _drop_the_middle(output, limit // 2, limit + 1 + len(mark))
                if (place := output.rfind(mark)) >= 0:
                    del output[place : place + len(mark)]
                _drop_the_middle(output, limit // 2, limit + 1)
                exit_code = self._exit_code(command, stream)
        if not (exit_code or is_whole or len(output) > limit):
            raise EngineError("The connection to the Docker engine broke, and a part of the output was lost.")
        return exit_code

    def count_processes(self) -> int | None:
        """By the kernel's count, where that is quick to get. Before Engine 25, it can take a second."""
        if version_gte(self._client.api.api_version, "1.44"):
            with suppress(OSError, KeyError, TypeError):
                counted: Any = self._client.api.stats(self.id, stream=False, one_shot=True)
                return int(counted["pids_stats"]["current"])
        return None

    def abort(self) -> None:
        """End all that runs in it, from any thread."""
        self.is_aborted = True
        for stream in list(self._streams):
            stream.hang_up()

    def remove(self) -> None:
        self.abort()
        api = self._client.api
        if self.id:
            remove_patiently(
                f"the container {self.id}",
                lambda: api.remove_container(self.id, force=True, v=True),
                lambda: api.inspect_container(self.id),
            )

    @contextmanager
    def _opened(self, connection: Any) -> Iterator[Stream]:
        with closing(Stream(connection)) as stream:
            self._streams.append(stream)
            try:
                if self.is_aborted:
                    stream.hang_up()
                yield stream
            finally:
                self._streams.remove(stream)

    def _exit_code(self, command: str, stream: Stream) -> int:
        pauses = _pauses()
        with suppress(NotFound):  # The whole container was killed.
            while not stream.is_hung_up:
                state = self._client.api.exec_inspect(command)
                if not state["Running"] and state["ExitCode"] is not None:
                    return int(state["ExitCode"])
                time.sleep(next(pauses))
        return KILLED


@contextmanager
def _explained(task: str) -> Iterator[None]:
    """The engine's own refusals are clear as they are."""
    try:
        yield
    except DockerException:
        raise
    except OSError as error:
        raise EngineError(f"The Docker engine gave no answer when asked to {task}. {error}") from error


def _drop_the_middle(output: bytearray, start: int, most: int) -> None:
    del output[start : start + max(0, len(output) - most)]


def _is_gone(inspect: Callable[[], object]) -> bool:
    try:
        inspect()
    except OSError as error:
        return isinstance(error, NotFound)
    return False


def _pauses() -> Iterator[float]:
    pause = 0.02
    while True:
        yield pause
        pause = min(1.5 * pause, 0.5)
