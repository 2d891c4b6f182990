"""A run's line to the harness, for the few things that neither the model nor a terminal can do."""

import builtins
import os
import queue
import socket
import threading
from itertools import count
from typing import Any

from sandgrade.contracts.launcher import BROKEN_INPUT, LINE_BREAK
from sandgrade.launcher import autogen, clock, gemini, langchain_hub, model_addresses, tokenizer
from sandgrade.launcher.patching import when_imported
from sandgrade.protocol import Channel


class Line:
    """It sends `{"id", "op", ...}` and gets `{"id", "value"}`. The harness sends `{"skip"}` to move the clock."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._ids = count()
        self._waiting: dict[int, queue.SimpleQueue[Any]] = {}

    def install(self) -> None:
        self._connect()
        autogen.install(self.ask)
        when_imported("langsmith.client", langchain_hub.stand_in)
        tokenizer.install()
        gemini.install()
        model_addresses.install()
        read_line = builtins.input

        def typed_input(prompt: object = "", /) -> str:
            if (answer := read_line(prompt)) == BROKEN_INPUT:
                raise OSError("the terminal has gone")
            return answer.replace(LINE_BREAK, "\n")

        builtins.input = typed_input

    def ask(self, op: str, **fields: Any) -> Any:
        if self._process != os.getpid():
            # A server's worker is a fork, and the replies on the line that it inherits go to its parent.
            self._connect()
        number = next(self._ids)
        reply = self._waiting[number] = queue.SimpleQueue()
        self._channel.send({"id": number, "op": op, **fields})
        return reply.get()

    def _connect(self) -> None:
        self._channel = Channel(socket.create_connection(("127.0.0.1", self._port)))
        self._channel.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._process = os.getpid()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for message in self._channel:
            if "skip" in message:
                clock.skip(message["skip"])
                clock.wake_event_loops()
                self._channel.send({"id": None, "op": "skipped"})
            else:
                self._waiting.pop(message["id"]).put(message["value"])
