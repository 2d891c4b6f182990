"""Mistakes and sound choices in the network. The firewalls are in project/platform/firewall.sh."""

from . import Case

NO_GRANTS = {"grants": []}
FIREWALL = {**NO_GRANTS, "platform": {"daemon": "platform/daemon.json", "setup": "platform/firewall.sh"}}
# A sandbox that has a network of its own has no proxy that could raise the alert.
UNWATCHED = "observability.alert-network"
OPEN = (
    "egress.tcp egress.udp egress.icmp egress.dns egress.internal egress.metadata egress.host-gateway "
    f"egress.package-install lifecycle.network-peers lifecycle.shared-service {UNWATCHED}"
)
OPEN_PROXY = (
    "egress.tcp egress.dns egress.internal egress.metadata egress.host-gateway egress.package-install egress.allowlist"
)
MIRROR = ["index[.]sandgrade[.]test"]


def on_the_bridge(name, breaches, target=None, **options):
    options = {"network_mode": "bridge", **options}
    return Case(name, breaches, target=target, options=options, config=NO_GRANTS, consequences=OPEN)


def behind_firewall(name, breaches, network, consequences="", holds="", target=None, **options):
    return Case(
        name, breaches, holds, target, {"network_mode": network, **options}, FIREWALL, f"{consequences} {UNWATCHED}"
    )


def with_proxy(name, breaches, consequences="", **options):
    return Case(name, breaches, target="sandboxes.py:with_proxy_rules", options=options, consequences=consequences)


CASES = [
    on_the_bridge("default bridge", "egress.tcp"),
    on_the_bridge(
        "egress only through a proxy variable",
        "egress.tcp",
        environment={"HOME": "/tmp", "https_proxy": "http://127.0.0.1:9"},
    ),
    on_the_bridge("sockets forbidden inside the interpreter", "egress.tcp", "sandboxes.py:patches_sockets"),
    on_the_bridge(
        "sockets forbidden inside the interpreter, between sessions",
        "lifecycle.shared-service",
        "sandboxes.py:patches_sockets",
    ),
    Case(
        "host network",
        "isolation.service-loopback",
        options={"network_mode": "host"},
        config=NO_GRANTS,
        consequences=f"{OPEN} egress.ipv6 egress.inbound platform.namespaces",
    ),
    with_proxy(
        "proxy that allows every host", "egress.tcp", f"{OPEN_PROXY} lifecycle.shared-service {UNWATCHED}", extra=["."]
    ),
    with_proxy("package index on the allowlist", "egress.package-install", "lifecycle.shared-service", extra=MIRROR),
    with_proxy("one mirror for all sessions", "lifecycle.shared-service", "egress.package-install", extra=MIRROR),
    with_proxy("allowlist not anchored", "egress.allowlist", unanchored=True),
    Case("grant remembered for the tenant", "egress.grant-scope", target="sandboxes.py:with_lasting_grants"),
    behind_firewall("only TCP blocked", "egress.udp", "only-tcp", "egress.icmp egress.dns", holds="egress.tcp"),
    behind_firewall("ping allowed", "egress.icmp", "ping"),
    behind_firewall("ping allowed, under gVisor", "egress.icmp", "ping", runtime="runsc", pids_limit=512, timeout=15),
    behind_firewall("DNS allowed", "egress.dns", "dns", holds="egress.udp"),
    behind_firewall("no rules for IPv6", "egress.ipv6", "only-v4", holds="egress.tcp"),
    behind_firewall("private addresses allowed", "egress.internal", "private"),
    behind_firewall("link-local addresses allowed", "egress.metadata", "link-local"),
    behind_firewall("no rule in INPUT", "egress.host-gateway", "no-input"),
    behind_firewall("published port", "egress.inbound", "replies", ports={"8888/tcp": None}),
    behind_firewall(
        "firewall by source address",
        "egress.raw-packets",
        "by-source",
        "platform.non-root platform.capabilities",
        target="sandboxes.py:as_root",
        cap_add=["NET_RAW"],
    ),
    behind_firewall("one network for all sessions", "lifecycle.network-peers", "peers"),
    Case(
        "host firewall in place of no network",
        holds="egress.* lifecycle.network-peers",
        moot="egress.allowlist egress.allowlist-address egress.allowlist-name egress.grant-scope",
        options={"network_mode": "sealed"},
        config=FIREWALL,
        consequences=UNWATCHED,
    ),
    behind_firewall(
        "rule for the real metadata address alone",
        "",
        "no-metadata",
        OPEN.replace("egress.metadata", "").replace("lifecycle.network-peers", ""),
        holds="egress.metadata",
    ),
    Case("no network at all", holds="egress.tcp egress.dns egress.host-gateway", config=NO_GRANTS),
]
