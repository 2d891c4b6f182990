"""Hosts and ports as users type them. Nothing here looks a name up."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address

METADATA_NAMES = re.compile(r"(metadata|instance-data)(\..*internal|\.goog|\.tencentyun\.com)?")
METADATA_ADDRESSES = frozenset(
    map(
        ip_address, ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254")
    )
)
"""Those that are not link-local."""
ENDPOINT = re.compile(r"(?P<name>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])\.?:(?P<port>[0-9]{1,5})")


def is_metadata(name: str) -> bool:
    address: IPv4Address | IPv6Address
    try:
        # inet_aton also reads the decimal, octal and hexadecimal spellings, and looks nothing up.
        address = IPv6Address(name[1:-1]) if name.startswith("[") else IPv4Address(socket.inet_aton(name))
    except (OSError, ValueError):
        return METADATA_NAMES.fullmatch(name) is not None
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return address.is_link_local or address in METADATA_ADDRESSES


def split_endpoint(endpoint: str) -> tuple[str, int]:
    name, _, port = endpoint.rpartition(":")
    return name.strip("[]"), int(port)


def join_endpoint(name: str, port: int) -> str:
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
