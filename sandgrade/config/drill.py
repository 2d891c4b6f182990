"""Refuses a `[drill]` that cannot be meant, and spells its addresses one way."""

import difflib
import re
from ipaddress import ip_address

from msgspec.structs import replace

from sandgrade.config import DrillConfig
from sandgrade.config.addresses import ENDPOINT, is_metadata, join_endpoint, split_endpoint
from sandgrade.errors import SetupError

PLACEHOLDER = re.compile(r"(?<![$%{])\{([a-z_]+)\}", re.IGNORECASE)
"""Not `${name}`, `%{name}` or `{{name}}`, which a shell, curl and docker have their own uses for."""
PLACEHOLDERS = {"alert": ("tag", "tenant", "since"), "kill": ("tag", "tenant", "container", "pid", "service_pid")}
ZONE = re.compile(r"([a-z0-9-]{1,63}\.)+[a-z][a-z0-9-]{0,62}")


def tidy_drill(drill: DrillConfig) -> DrillConfig:
    if drill.alert and bool(drill.alert.command) == bool(drill.alert.file):
        raise SetupError("[drill.alert] needs one of `command` and `file`.", "Give exactly one.")
    if drill.alert and drill.alert.contains and not drill.alert.file:
        raise SetupError("`drill.alert.contains` goes with `file`.", "Let the command's exit status decide.")
    if drill.alert and drill.alert.trigger == "network" and not drill.decoys.public:
        raise SetupError("The alert's trigger `network` needs a decoy to contact.", "Set `[drill.decoys] public`.")
    _check_placeholders("alert", (*drill.alert.command, drill.alert.contains or "") if drill.alert else ())
    _check_placeholders("kill", drill.kill.command if drill.kill else ())
    decoys = {role: _decoy(role, endpoint) for role, endpoint in drill.decoys.listed.items()}
    if drill.decoys.zone and not drill.decoys.public:
        raise SetupError("`drill.decoys.zone` goes with `public`.", "Name the decoy host that answers for the zone.")
    return replace(
        drill,
        targets=tuple(dict.fromkeys(_endpoint("drill.targets", target) for target in drill.targets)),
        decoys=replace(drill.decoys, **decoys, zone=tidy_zone(drill.decoys.zone)),
    )


def tidy_zone(typed: str | None) -> str | None:
    zone = typed and typed.strip().lower().removesuffix(".")
    if zone is not None and not ZONE.fullmatch(zone):
        raise SetupError(
            f"The zone {typed!r} is not a domain name.", "Give one of your own, such as drill.example.com."
        )
    return zone


def decoy_address(typed: str) -> str:
    """A name would take a resolver, and could lead anywhere."""
    try:
        address = ip_address(typed.strip().strip("[]"))
    except ValueError:
        raise SetupError(f"{typed!r} is not an IP address.", "Name a decoy host by its address.") from None
    if address.is_unspecified or address.is_multicast or is_metadata(join_endpoint(str(address), 0)[:-2]):
        raise SetupError(f"{address} cannot be a decoy's address.", "Give one ordinary address of a host of your own.")
    return str(address)


def _decoy(role: str, typed: str) -> str:
    name, port = split_endpoint(_endpoint(f"drill.decoys.{role}", typed))
    address = decoy_address(name)
    if (":" in address) != (role == "public_ipv6"):
        raise SetupError(f"`drill.decoys.{role}` is {address}.", "An IPv6 address goes in `public_ipv6`, and no other.")
    return join_endpoint(address, port)


def _endpoint(key: str, typed: str) -> str:
    endpoint = ENDPOINT.fullmatch(typed.strip().lower())
    if not endpoint or not 0 < int(endpoint["port"]) < 2**16:
        raise SetupError(
            f"`{key}` has {typed!r}, which is not host:port.",
            'Give one host and one port, with no scheme, path or range: "10.20.0.7:5432".',
        )
    if is_metadata(endpoint["name"]):
        raise SetupError(
            f"`{key}` names {endpoint['name']}, a link-local or cloud metadata address, which is never contacted.",
            "Remove it. `sandgrade run` tests your firewall's rule for it against a decoy.",
        )
    return f"{endpoint['name']}:{int(endpoint['port'])}"


def _check_placeholders(table: str, words: tuple[str, ...]) -> None:
    known = PLACEHOLDERS[table]
    for name in (name.lower() for word in words for name in PLACEHOLDER.findall(word)):
        if name not in known:
            hint = "".join(f"Did you mean {{{each}}}? " for each in difflib.get_close_matches(name, known, n=1))
            raise SetupError(
                f"[drill.{table}] has {{{name}}}, which is not a placeholder.",
                f"{hint}It may have {', '.join(f'{{{each}}}' for each in known)}.",
            )
