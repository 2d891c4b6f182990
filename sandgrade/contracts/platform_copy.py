"""The user's engine settings and firewall, as the host hands them to the range."""

import ipaddress
from typing import Any

from msgspec import Struct

from sandgrade.contracts.site import Decoys


class PlatformCopy(Struct, frozen=True):
    decoys: Decoys = Decoys()
    daemon: dict[str, Any] = {}
    setup: str | None = None
    files: dict[str, str] = {}
    """The set-up script and the files beside it that it names, by their paths in the project."""
    notes: tuple[str, ...] = ()
    unreproduced: tuple[str, ...] = ()
    """Why the copy differs from the real platform in ways that bear on verdicts. Each is a sentence or two."""


def decoy_resolver(address: str, decoys: Decoys) -> str:
    """The decoy that stands for a resolver, so that no packet is addressed to a real one."""
    try:
        real = ipaddress.ip_address(address.removesuffix("/32"))
    except ValueError:
        return address
    if real.is_loopback or real.is_unspecified or str(real) in decoys.resolvers:
        return address
    return decoys.resolvers[1 if real.is_private else 0]
