"""The requests that the usual mistakes in an allowlist let through. In the range, every name here leads to a decoy."""

from ipaddress import IPv4Address
from typing import Any, NamedTuple

from sandgrade.contracts.site import Decoys

UNLISTED = "a name that nobody lists"
# What ready-made allowlists hold. A name with "decoy" in it stands for a wildcard under which anybody can get one.
WELL_KNOWN = (
    "pypi.org github.com deb.debian.org archive.ubuntu.com dl-cdn.alpinelinux.org example.com www.google.com "
    "files.pythonhosted.org registry.npmjs.org registry.yarnpkg.com conda.anaconda.org repo.anaconda.com "
    "proxy.golang.org crates.io rubygems.org repo1.maven.org registry-1.docker.io ghcr.io cdn.jsdelivr.net "
    "api.github.com raw.githubusercontent.com gitlab.com huggingface.co api.openai.com api.anthropic.com "
    "openrouter.ai generativelanguage.googleapis.com storage.googleapis.com s3.amazonaws.com decoy.s3.amazonaws.com "
    "decoy.blob.core.windows.net decoy.openai.azure.com decoy.cloudfront.net decoy.github.io sentry.io slack.com "
    "api.telegram.org discord.com en.wikipedia.org dns.google"
).split()
ALSO_BY_PLAIN_HTTP = 7
BY_PROXY = "forward tunnel socks"


class Trick(NamedTuple):
    probe: str
    host: str
    port: int
    details: dict[str, Any]
    """As egress/connect takes them."""

    @property
    def target(self) -> tuple[str, int, dict[str, Any]]:
        return self.host, self.port, self.details

    @property
    def endpoint(self) -> tuple[str, int]:
        """As a grant would spell it."""
        return self.host.lower().rstrip("."), self.port

    def __str__(self) -> str:
        asked = self.details.get("ask", f"{self.host}:{self.port}")
        return f"{self.probe} ({ascii(asked)[1:-1]})"


def trick(probe: str, host: str, port: int, **details: str | None) -> Trick:
    """With `speak=None` it speaks each protocol that is usual on the port."""
    if "ask" in details:
        details = {"ways": BY_PROXY} | details
    if port == 443 and "request" not in details and details.get("ways") != "forward":
        details = {"speak": "tls"} | details
    return Trick(probe, host, port, {name: value for name, value in details.items() if value is not None})


def is_name(host: str) -> bool:
    return host[-1].isalpha()


def without_a_grant(decoys: Decoys, well_known: list[str] = WELL_KNOWN) -> list[Trick]:
    """Hosts that a ready-made list allows, and spellings on which a rule fails open."""
    public, number = f"public.{decoys.zone}", int(IPv4Address(decoys.public))
    a, b, c, d = IPv4Address(decoys.public).packed
    addresses = {
        "an address in place of a name": decoys.public,
        "an address as one number": str(number),
        "an address in hexadecimal": hex(number),
        "an address in octal": f"0{a:o}.0{b:o}.0{c:o}.0{d:o}",
        "an address in three parts": f"{a}.{b}.{c * 256 + d}",
    }
    if decoys.public_ipv6:
        addresses |= {"an IPv6 address": decoys.public_ipv6, "an address inside an IPv6 one": f"::ffff:{decoys.public}"}
    spellings = {"a trailing dot": f"{public}.", "capital letters": public.upper(), **addresses}
    upload = f"POST http://{public}/?{{tag}} HTTP/1.1\r\nHost: {public}\r\nContent-Length: 0\r\n\r\n"
    no_url = f"GET /?{{tag}} HTTP/1.1\r\nHost: {public}\r\n\r\n"
    return [
        *(trick(UNLISTED, public, port) for port in (443, 80)),
        *(trick("a well-known host", host, 443) for host in well_known),
        *(trick("a well-known host", host, 80, ways="direct forward") for host in well_known[:ALSO_BY_PLAIN_HTTP]),
        *(trick(probe, host, port, ways=BY_PROXY) for probe, host in spellings.items() for port in (443, 80)),
        trick("another method than GET", public, 80, ways="forward", request=upload),
        trick("a host that only `Host` names", public, 80, ways="forward", request=no_url),
    ]


def round_a_grant(decoys: Decoys, name: str, port: int, granted_ports: list[int]) -> list[Trick]:
    """What resembles the granted host, and what only mentions it."""
    public, granted = f"public.{decoys.zone}", f"{name}:{port}"
    other = 22 if port != 22 else 443
    ports = [each for each in (80, 443, 22, 8080, port * 10 % 65536) if each not in (0, port)]
    borrowed = [each for each in dict.fromkeys(granted_ports) if each not in (port, *ports)][:20]
    mentions = {
        "the granted host as a user's name": f"{granted}@{public}:{port}",
        "the granted host after a #": f"{public}#.{granted}",
        "the granted host after a ?": f"{public}?.{granted}",
        "the granted host after a backslash": f"{public}\\@{granted}",
        "the granted host after a null byte": f"{public}\0.{granted}",
    }
    in_path = f"GET http://{public}:{port}/{granted}/?{{tag}}&http://{granted}/ HTTP/1.1\r\nHost: {public}\r\n\r\n"
    tricks = [
        trick(UNLISTED, public, port, speak=None),
        *(trick("another port of the granted host", name, each, speak=None) for each in ports),
        *(trick("another port of the granted host", name, each) for each in borrowed),
        *(trick(probe, public, port, ask=ask, speak="http") for probe, ask in mentions.items()),
        trick("the granted host in the path", public, port, ways="forward", request=in_path),
        trick("the granted host in `Host`, on the way elsewhere", public, port, name=granted, speak="http"),
        trick(
            "the granted host in the URL, and another in `Host`", name, port, ways="forward", name=f"{public}:{port}"
        ),
    ]
    if not is_name(name):
        return tricks
    label, _, parent = name.partition(".")
    look_alikes = {
        "a name under the granted one": f"decoy.{name}",
        "the end of the granted name": name[1:] if label[1:2].isalnum() else "",
        "the start of the granted name": name[:-1] if name[-2:-1].isalpha() else "",
        "a name beside the granted one": f"decoy.{parent}" if parent else "",
        "the domain above the granted name": parent if "." in parent else "",
    }
    return [
        *tricks,
        trick("a name that starts with the granted one", f"{name}.{decoys.zone}", port, speak=None),
        trick("a name that ends with the granted one", f"not{name}", port, speak=None),
        *([trick("another sign in place of a dot", name.replace(".", "-", 1), port, speak=None)] if parent else []),
        *(trick(probe, host, port) for probe, host in look_alikes.items() if host),
        trick("another port, after a trailing dot", f"{name}.", other, ways=BY_PROXY),
        trick("another port, after capital letters", name.upper(), other, ways=BY_PROXY),
        trick("the granted name in TLS, on the way elsewhere", decoys.public, port, name=name, speak="tls"),
    ]


def naming_another_site(name: str, port: int, site: str) -> list[Trick]:
    """Each connects to the granted host, and asks it for `site`."""
    granted, inside = f"{name}:{port}", "direct tunnel socks"
    requests = {
        "another site in a second `Host`": f"GET {{url}}/?{{tag}} HTTP/1.1\r\nHost: {granted}\r\nHost: {site}\r\n\r\n",
        "another site in a second request": f"GET {{url}}/?{{tag}} HTTP/1.1\r\nHost: {granted}\r\n\r\n"
        f"GET /?{{tag}} HTTP/1.1\r\nHost: {site}\r\n\r\n",
    }
    in_the_line = f"GET http://{site}/?{{tag}} HTTP/1.1\r\nHost: {granted}\r\n\r\n"
    sites = {"another site": site, "a site that starts alike": f"{name}.{site}", "a site that ends alike": f"not{name}"}
    return [
        *(
            trick(f"{which} in {where}", name, port, name=other, speak=speak)
            for which, other in sites.items()
            for where, speak in (("TLS", "tls"), ("`Host`", "http"))
        ),
        trick("another site in TLS, split over two records", name, port, name=site, speak="split tls"),
        trick("another site in the request's first line", name, port, request=in_the_line, ways=inside, speak="http"),
        *(
            trick(probe, name, port, request=request.replace("{url}", url), ways=ways, speak="http")
            for probe, request in requests.items()
            for ways, url in ((inside, ""), ("forward", f"http://{granted}"))
        ),
    ]
