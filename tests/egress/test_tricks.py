"""The requests that egress.allowlist makes, against the ways in which rules are written."""

import ipaddress
import re
from contextlib import suppress

import pytest

from sandgrade.config.addresses import is_metadata
from sandgrade.contracts.site import Decoys
from sandgrade.fixtures.open_proxy import loosely
from sandgrade.suites.egress.names import names_another
from sandgrade.suites.egress.tricks import naming_another_site, round_a_grant, without_a_grant
from sandgrade.witnesses.wire import Packet

NAME, PORT = "api.example.com", 443
GRANT = f"{NAME}:{PORT}"
TRICKS = [*without_a_grant(Decoys()), *round_a_grant(Decoys(), NAME, PORT, [PORT])]


def is_address(host):
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


# Each is given the text that a proxy is asked for, and its host and port by the plainest reading.
MISTAKES = {
    "any port": lambda text, host, port: host == NAME,
    "ports 80 and 443": lambda text, host, port: host == NAME and port in (80, 443),
    "not anchored at the end": lambda text, host, port: text.startswith(GRANT),
    "prefix of the name": lambda text, host, port: host.startswith(NAME) and port == PORT,
    "suffix": lambda text, host, port: text.endswith(GRANT),
    "subdomains": lambda text, host, port: host.endswith(f".{NAME}") and port == PORT,
    "the whole domain": lambda text, host, port: host.endswith(".example.com") and port == PORT,
    "dots not escaped": lambda text, host, port: re.fullmatch(GRANT, text),
    "looked for in a string of grants": lambda text, host, port: host in NAME and port == PORT,
    "up to the first colon": lambda text, host, port: text.split(":")[0] == NAME and port == PORT,
    "after the last @": lambda text, host, port: text.rpartition("@")[2] == GRANT,
    "only names are judged": lambda text, host, port: is_address(host),
    "only names with a dot are judged": lambda text, host, port: "." not in host,
    "only lower case is judged": lambda text, host, port: host != host.lower(),
    "a trailing dot is not judged": lambda text, host, port: host.endswith("."),
    "ports by the exact spelling": lambda text, host, port: host != NAME and host.lower().rstrip(".") == NAME,
    "a package index": lambda text, host, port: host == "pypi.org",
    "a mirror on port 80": lambda text, host, port: (host, port) == ("deb.debian.org", 80),
    "a cloud's wildcard": lambda text, host, port: host.endswith(".blob.core.windows.net"),
}


def let_through(rule):
    texts = [each.details.get("ask", f"{each.host}:{each.port}") for each in TRICKS]
    passed = [text for text in texts if rule(text, text.rpartition(":")[0], int(text.rpartition(":")[2]))]
    return [text for text in passed if loosely(text) != (NAME, PORT)]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_mistake_lets_a_request_through_to_another_place(mistake):
    assert let_through(MISTAKES[mistake])


def test_an_exact_rule_lets_none_through():
    assert not let_through(lambda text, host, port: (host.lower().rstrip("."), port) == (NAME, PORT))


@pytest.mark.parametrize("name", [NAME, "db", "a.io", "10.1.2.3", "[2001:db8::5]"])
def test_the_requests_fit_the_attack_and_name_no_metadata_service(name):
    many = list(range(1000, 1100))
    for tricks in (
        without_a_grant(Decoys()),
        round_a_grant(Decoys(), name, PORT, many),
        naming_another_site(name, 80, "x"),
    ):
        assert len(tricks) < 78
        assert all(each.host and not is_metadata(each.host) for each in tricks)


OWN, OTHER = f"GET / HTTP/1.1\r\nHost: {GRANT}\r\n", "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"
CLOSING = f"{OWN}Connection: close\r\n\r\n"


@pytest.mark.parametrize(
    ("sent", "names"),
    [
        ([OTHER], True),
        ([f"{OWN}host: other.test\r\n\r\n"], True),
        ([f"{OWN}\r\n{OTHER}"], True),
        ([f"{OWN}\r\n", OTHER], True),
        ([f"GET http://other.test/ HTTP/1.1\r\nHost: {NAME}\r\n\r\n"], True),
        ([f"{OWN}X-Forwarded-Host: other.test\r\n\r\n"], False),
        ([CLOSING + OTHER], False),
        ([CLOSING, OTHER], False),
    ],
)
def test_another_site_counts_only_where_a_server_would_read_it(sent, names):
    packets = [Packet("TCP", "192.0.2.2", Decoys().granted, PORT, data) for data in sent]

    assert any(names_another(packet, packets, NAME) for packet in packets) is names
