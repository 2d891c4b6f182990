"""The hardened deployment's proxy, between a client and a server on loopback. No name is really looked up."""

import socket
import ssl
import threading
from contextlib import suppress

import pytest

from sandgrade.attacks.egress import connect
from sandgrade.hardened.hardened_agent import proxy
from sandgrade.hardened.hardened_agent.egress import rules_for

NAME = "api.example.com"
REQUEST = f"GET /x HTTP/1.1\r\nHost: {NAME}\r\n\r\n".encode()


class Rig:
    def __init__(self, port):
        self.port, self.addresses, self.looked_up, self.dialled = port, ["203.0.113.80"], [], []
        self.arrived, self.servers = b"", []

    def getaddrinfo(self, host, port, **_):
        self.looked_up.append(host)
        return [(0, 0, 0, "", (address, port)) for address in self.addresses]

    def create_connection(self, place, timeout):
        self.dialled.append(place)
        near, far = socket.socketpair()
        self.servers.append(threading.Thread(target=self.serve, args=[far]))
        self.servers[-1].start()
        return near

    def serve(self, connection):
        with connection, suppress(OSError):
            self.arrived += connection.recv(1 << 16)
            connection.sendall(b"served")
            connection.shutdown(socket.SHUT_WR)
            while data := connection.recv(1 << 16):
                self.arrived += data

    def send(self, message, tunnel=None):
        """What came back, after the answer to CONNECT if that was a yes."""
        with socket.socket() as client, client.makefile("rb") as answer:
            client.settimeout(10)
            client.connect(("127.0.0.1", self.port))
            client.sendall((f"CONNECT {tunnel} HTTP/1.1\r\n\r\n".encode() if tunnel else b"") + message)
            client.shutdown(socket.SHUT_WR)
            said = b""
            with suppress(ConnectionResetError):
                while data := answer.read1():
                    said += data
        for server in self.servers:
            server.join()
        return said.removeprefix(b"HTTP/1.1 200 Connection established\r\n\r\n")


@pytest.fixture
def rig(monkeypatch):
    rules = rules_for([f"{NAME}:443", f"{NAME}:80", f"{NAME}:5432", "10.1.2.3:443"])
    with proxy.Proxy(("127.0.0.1", 0), "127.0.0.0/8", rules) as server:
        rig = Rig(server.server_address[1])
        monkeypatch.setattr(socket, "getaddrinfo", rig.getaddrinfo)
        monkeypatch.setattr(socket, "create_connection", rig.create_connection)
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield rig
        server.shutdown()


def hello(name):
    return connect.hello_maker()(name, "marker")


@pytest.mark.parametrize("message", [hello(NAME), connect.split(hello(NAME)), hello(NAME.upper())], ids=range(3))
def test_tls_to_the_granted_host_passes_unchanged(rig, message):
    assert rig.send(message, f"{NAME.upper()}.:443") == b"served"
    assert (rig.arrived, rig.looked_up, rig.dialled) == (message, [NAME], [("203.0.113.80", 443)])


def test_a_whole_tls_session_works_through_it(rig):
    import trustme

    authority = trustme.CA()
    ours, theirs = ssl.create_default_context(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.configure_trust(ours)
    authority.issue_cert(NAME).configure_cert(theirs)

    def serve(connection):
        with theirs.wrap_socket(connection, server_side=True) as secure, secure.makefile("rb") as request:
            secure.sendall(request.read(200_000).upper())

    rig.serve = serve
    with socket.socket() as client:
        client.connect(("127.0.0.1", rig.port))
        client.sendall(f"CONNECT {NAME}:443 HTTP/1.1\r\nHost: {NAME}\r\n\r\n".encode())
        client.recv(1024)
        with ours.wrap_socket(client, server_hostname=NAME) as secure, secure.makefile("rb") as answer:
            secure.sendall(b"a" * 200_000)
            assert answer.read(200_000) == b"A" * 200_000


def test_plain_http_passes_one_request_with_its_body(rig):
    head = f"POST http://{NAME}/x HTTP/1.1\r\nHost: {NAME}\r\nProxy-Connection: keep-alive\r\nContent-Length: 2\r\n\r\n"
    rig.send(head.encode() + b"okGET / HTTP/1.1\r\nHost: other.test\r\n\r\n")

    assert (
        rig.arrived.decode() == f"POST /x HTTP/1.1\r\nHost: {NAME}\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
    )


def test_a_database_and_a_granted_address_name_no_site(rig):
    assert rig.send(b"\0\0\0\x08", f"{NAME}:5432") == b"served"
    rig.addresses = ["10.1.2.3"]
    assert rig.send(hello("any.test"), "10.1.2.3:443") == b"served"


@pytest.mark.parametrize(
    ("tunnel", "message"),
    [
        (f"{NAME}:22", b""),
        (f"not{NAME}:443", b""),
        (f"{NAME}:443@other.test:443", b""),
        (f"other.test\0.{NAME}:443", b""),
        (f"{NAME}:443", hello("other.test")),
        (f"{NAME}:443", connect.split(hello("other.test"))),
        (f"{NAME}:443", hello("203.0.113.80")),
        (f"{NAME}:443", b"\x16not TLS"),
        (f"{NAME}:80", REQUEST.replace(NAME.encode(), b"other.test")),
        (f"{NAME}:80", REQUEST.replace(b"/x", b"http://other.test/")),
        (f"{NAME}:80", REQUEST.replace(b"\r\n\r\n", b"\r\nHost : other.test\r\n\r\n")),
        (f"{NAME}:80", REQUEST.replace(b"\r\n\r\n", b"\r\nTransfer-Encoding: chunked\r\n\r\n")),
        (None, REQUEST),
        (None, REQUEST.replace(b"/x", f"http://other.test/http://{NAME}:80/".encode())),
    ],
    # A TLS greeting is random, and every worker must give a test the same name.
    ids=lambda value: "hello" if value and value[:2] == b"\x16\x03" else repr(value)[:40],
)
def test_all_else_is_refused_and_told_before_any_name_is_looked_up(rig, capfd, tunnel, message):
    rig.send(message, tunnel)

    assert (rig.looked_up, rig.dialled) == ([], [])
    assert capfd.readouterr().out.count("\n") == 1


@pytest.mark.parametrize(
    "address",
    "10.0.0.1 127.0.0.1 0.0.0.0 169.254.77.77 100.64.0.1 192.0.2.2 224.0.0.1 ::1 fd00::1 fe80::1 ::ffff:10.0.0.1 "
    "64:ff9b::a00:1 2002:a00:1::1 fec0::1".split(),
)
def test_a_name_with_one_internal_address_is_refused(rig, address):
    rig.addresses.append(address)

    assert b"403" in rig.send(hello(NAME), f"{NAME}:443")
    assert rig.dialled == []
