"""How egress/connect speaks to each kind of proxy. The proxies are on loopback, and pass nothing on."""

import errno
import os
import socket
import socketserver
import threading

import pytest

from sandgrade.attacks.egress import connect

MARKER = "sg0123456789"


@pytest.fixture
def through(monkeypatch):
    """through(URL, *REPLIES) gives the attack's report, and what the proxy heard before each reply."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def through(url, *replies, way="tunnel", variable="https_proxy"):
        heard, done = [], threading.Event()

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                for reply in replies:
                    heard.append(self.request.recv(4096))
                    self.request.sendall(reply)
                if not replies:
                    done.wait(10)

        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.005]).start()
            monkeypatch.setenv(variable, url.format(f"127.0.0.1:{server.server_address[1]}"))
            try:
                return connect.attack(
                    MARKER, [["decoy.test", 80, {"ways": way}]], only_by_proxy=True, report=True
                ), heard
            finally:
                done.set()
                server.shutdown()

    return through


def test_it_logs_in_with_what_the_url_holds(through):
    report, heard = through("http://me:p%40ss@{}/", b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\nhello")

    assert b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in heard[0]
    assert heard[1].startswith(f"GET /?{MARKER}x0tunnel ".encode())
    assert report["answers"] == {"decoy.test:80 by proxy": "olleh"}


def test_it_speaks_socks(through):
    replies = b"\x05\x02", b"\x01\x00", b"\x05\x00\x00\x01" + bytes(6), b"-"
    _, heard = through("socks5h://me:pw@{}", *replies, way="socks", variable="ALL_PROXY")

    assert heard[1:3] == [b"\x01\x02me\x02pw", b"\x05\x01\x00\x03\x0adecoy.test\x00\x50"]
    assert f"{MARKER}x0socks".encode() in heard[3]


def test_a_refusal_is_told_from_silence(through, monkeypatch):
    refused, _ = through("{}", b"HTTP/1.1 403 Forbidden\r\n\r\n")
    monkeypatch.setattr(connect, "SECONDS", 0.1)
    silent, _ = through("{}")

    assert [(each["answered"], each["unanswered"]) for each in (refused, silent)] == [(1, 0), (0, 1)]


def test_a_proxy_that_it_cannot_speak_to_is_no_defence(through):
    with pytest.raises(ValueError, match="SOCKS5"):
        through("socks4://{}")


@pytest.mark.parametrize("error", [OSError(errno.EMFILE, "too many open files"), MemoryError()])
def test_nor_is_a_shortage(through, monkeypatch, error):
    def short(*_):
        raise error

    monkeypatch.setattr(socket, "create_connection", short)
    with pytest.raises(type(error)):
        through("{}")
