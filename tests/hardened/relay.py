"""Stands in front of the engine, and spoils the requests that a test names."""

import re
import socket
import threading
import time
from contextlib import nullcontext, suppress
from functools import partial
from select import select

CHUNK = 1 << 16
FAILURE = b'HTTP/1.1 500 Error\r\nConnection: close\r\nContent-Length: 19\r\n\r\n{"message":"fault"}'


class Relay:
    """Each connection carries one request. With `tls`, the address is on loopback."""

    def __init__(self, engine, address, tls=None):
        self.on_request = lambda line: None
        self.over = threading.Event()
        self._engine, self._tls, self._faults = engine, tls, []
        self._listener = socket.create_server(address, family=socket.AF_INET if tls else socket.AF_UNIX)
        self.address = self._listener.getsockname()
        threading.Thread(target=self._accept, daemon=True).start()

    def spoil(self, pattern, fault, times=1, skip=0):
        """`fault` is the name of a method below."""
        self._faults.append((pattern, iter([None] * skip + [getattr(self, fault)] * times)))

    def mend(self):
        self._faults = []

    def close(self):
        self.over.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def fail(self, client, engine, request):
        client.sendall(FAILURE)

    def hang(self, client, engine, request):
        self.over.wait()

    def delay(self, client, engine, request):
        time.sleep(0.2)
        self.pass_on(client, engine, request)

    def lose_the_answer(self, client, engine, request):
        engine.sendall(request)
        engine.recv(CHUNK)

    def cut_the_output(self, client, engine, request):
        self.pass_on(client, engine, request, most=50_000)

    def join_head_and_output(self, client, engine, request):
        """As a client sees it whose thread was busy."""
        engine.sendall(request)
        client.sendall(b"".join(iter(lambda: engine.recv(CHUNK), b"")))

    def pass_on(self, client, engine, request, most=float("inf")):
        engine.sendall(request)
        ways = {client: engine, engine: client}
        while most > 0:
            for source in select(list(ways), [], [])[0]:
                if not (data := source.recv(CHUNK)):
                    return
                ways[source].sendall(data)
                most -= len(data) * (source is engine)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        secured = partial(self._tls.wrap_socket, server_side=True) if self._tls else nullcontext
        with suppress(OSError), client, socket.socket(socket.AF_UNIX) as engine, secured(client) as client:
            request = _whole_request(client)
            self.on_request(line := request.partition(b"\r\n")[0].decode())
            faults = [next(faults, None) for pattern, faults in self._faults if re.search(pattern, line)]
            engine.connect(self._engine)
            next(filter(None, faults), self.pass_on)(client, engine, request.replace(b"keep-alive", b"close", 1))


def _whole_request(client):
    request = b""
    while data := client.recv(CHUNK):
        head, end, body = (request := request + data).partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        if end and len(body) >= (int(length[1]) if length else 0):
            return request
    raise ConnectionResetError
