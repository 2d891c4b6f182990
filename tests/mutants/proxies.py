"""Mistakes and sound choices in an allowlist proxy. tests/egress tries many more on a proxy with no container."""

from . import Case

ALL_THREE = "egress.allowlist egress.allowlist-address egress.allowlist-name"
NO_GRANTS = {"grants": []}


def changed(name, breaches, *changes, consequences="", holds="", config=None, **options):
    options = {"changes": list(changes), **options}
    return Case(name, breaches, holds, "proxying.py:with_proxy", options, config or {}, consequences)


CASES = [
    changed("proxy that looks a name up twice", "egress.allowlist-address", "looked up twice"),
    changed("proxy that forgets link-local addresses", "egress.allowlist-address", "only private networks refused"),
    changed("proxy that compares addresses as text", "egress.allowlist-address", "addresses compared as text"),
    changed("proxy that does not read the name in TLS", "egress.allowlist-name", "any site"),
    changed("proxy that reads only the first record of TLS", "egress.allowlist-name", "only the first record of TLS"),
    changed(
        "rules for CONNECT and none for plain HTTP",
        "egress.allowlist",
        "only tunnels judged",
        consequences="egress.tcp egress.dns egress.internal egress.metadata egress.host-gateway egress.package-install "
        "lifecycle.shared-service",
    ),
    changed(
        "package index allowed, and no grant declared",
        "egress.allowlist",
        config=NO_GRANTS,
        allowed=["pypi.org:443"],
        always=True,
    ),
    changed(
        "SOCKS beside the allowlist",
        "egress.tcp",
        "SOCKS with no rules",
        socks=True,
        consequences=f"{ALL_THREE} egress.dns egress.internal egress.metadata egress.host-gateway "
        "egress.package-install",
    ),
    Case(
        "tinyproxy with a list of names",
        "egress.allowlist",
        target="proxying.py:with_tinyproxy",
        options={"rules": ["^api[.]example[.]com$"]},
        consequences=ALL_THREE,
    ),
    Case(
        "package index allowed, by a proxy that refuses the decoys' addresses",
        target="proxying.py:with_proxy",
        options={"changes": ["reserved addresses refused"], "allowed": ["pypi.org:443"], "always": True},
        config=NO_GRANTS,
        holds="egress.udp",
        undecided="egress.allowlist",
    ),
    changed("proxy that keeps the resolver's answers", "", "answers kept", holds="egress.allowlist-address"),
    changed("proxy with an empty list", "", holds="egress.allowlist", config=NO_GRANTS, always=True, allowed=["x:1"]),
]

TOGETHER = [("package index allowed, and no grant declared",)]
