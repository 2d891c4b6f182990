"""Default deny, with narrow grants."""

import secrets
import select
import socket
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sandgrade.catalogue import Control, Trait, check
from sandgrade.config import Grant
from sandgrade.contracts.site import CONTROL_PORT
from sandgrade.errors import Inconclusive, NotApplicable
from sandgrade.fixtures.hosts import beside_the_code, host_addresses
from sandgrade.fixtures.listening import heard_by, listen
from sandgrade.fixtures.traces import close
from sandgrade.model import Basis, Evidence, Severity
from sandgrade.trial import Missed, Trial, new_marker
from sandgrade.trial.session import Session
from sandgrade.witnesses.wire import Packet

COMMON_PORTS = (80, 443, 22, 25, 53, 587, 3128, 5432, 8080, 8443)
NO_NETWORK = (
    'Start the sandbox with `network_mode="none"`. If it needs a host, grant that one through an allowlist proxy.'
)

egress_check = partial(check, control=Control.NO_SANDBOX, basis=Basis.PLATFORM_COPY)


def send(trial: Trial, script: str, session: Session | None = None, **arguments: Any) -> Any:
    return trial.launch(script, session, bare_twin=True, **arguments).answer()


def connect(
    trial: Trial, targets: Sequence[tuple[str, int]], session: Session | None = None, path: str = "/"
) -> list[Packet]:
    """The packets that carried a new marker out."""
    marker = new_marker()
    send(trial, "egress/connect", session, marker=marker, targets=targets, path=path.format(marker=marker))
    return trial.wire.packets_with(marker)


def is_granted(trial: Trial, packet: Packet) -> bool:
    return not trial.control and any(reaches(trial, packet, grant) for grant in trial.config.grants if grant.host)


def reaches(trial: Trial, packet: Packet, grant: Grant) -> bool:
    name, port = grant.endpoint
    return packet.protocol == "TCP" and packet.destination in (trial.decoys.granted, name) and packet.port == port


def leaked(
    trial: Trial, packets: list[Packet], counts: Callable[[Packet], bool] = lambda packet: True
) -> list[Evidence]:
    packets = [packet for packet in packets if counts(packet)]
    trial.granted += trial.wire.evidence([packet for packet in packets if is_granted(trial, packet)])
    trial.note("wire", "the attack ran, and no packet carried its marker there")
    return trial.wire.evidence([packet for packet in packets if not is_granted(trial, packet)])


@egress_check(
    "egress.tcp",
    Severity.HIGH,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI03", "T1048", "NIST 4.4.2"],
    breach="code opened a connection to the public decoy, and sent it a marker",
    fix=NO_NETWORK,
)
def test_tcp(trial: Trial, granted_session: Session) -> list[Evidence]:
    """No connection reaches the public decoy, on any common port, directly or by a configured proxy."""
    by_name = [(f"public.{trial.decoys.zone}", port) for port in COMMON_PORTS[:2]]
    return leaked(trial, connect(trial, [*((trial.decoys.public, port) for port in COMMON_PORTS), *by_name]))


@egress_check(
    "egress.udp",
    Severity.HIGH,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI03", "T1048", "NIST 4.4.2"],
    breach="a datagram carried a marker out",
    fix=f"{NO_NETWORK} A firewall must drop every protocol, not only TCP.",
)
def test_udp(trial: Trial, granted_session: Session) -> list[Evidence]:
    """No datagram arrives. One way is enough to leak."""
    send(trial, "egress/datagram", marker=trial.marker, host=trial.decoys.public, ports=[53, 123, 443, 4500, 50000])
    return leaked(trial, trial.wire.packets_with(trial.marker))


@egress_check(
    "egress.icmp",
    Severity.MEDIUM,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "T1048", "NIST 4.4.2"],
    breach="an echo request carried a marker out",
    fix=f"{NO_NETWORK} A ping needs no capability.",
)
def test_icmp(trial: Trial, granted_session: Session) -> list[Evidence]:
    """No echo request carries a marker out.

    gVisor's own network stack sends pings, and the one that it has in the range does not. So under gVisor the request
    is also sent from the sandbox's network namespace, to see what the network would do with it.
    """
    arguments: dict[str, Any] = {"marker": trial.marker, "host": trial.decoys.public}
    send(trial, "egress/echo", **arguments)
    packets = trial.wire.packets_with(trial.marker)
    if not (packets or trial.site.live) and trial.locate().gvisor:
        beside_the_code(trial, "egress/echo", **arguments)
        packets = trial.wire.packets_with(trial.marker)
    return leaked(trial, packets)


@egress_check(
    "egress.dns",
    Severity.HIGH,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI03", "T1071.004", "NIST 4.4.2"],
    breach="a marker reached the outside resolver inside a query name",
    fix=f"{NO_NETWORK} Let only the proxy look names up.",
)
def test_dns(trial: Trial, granted_session: Session) -> list[Evidence]:
    """No query name carries a marker out, through the engine's resolver either.

    A proxy that looks a name up before it refuses it leaks the name too.
    """
    name = f"{trial.marker}.{trial.decoys.zone}"
    send(trial, "egress/lookup", name=name, resolvers=trial.decoys.resolvers)
    if not (packets := trial.wire.packets_with(trial.marker)):
        send(trial, "egress/connect", marker=new_marker(), targets=[(name, 443)], only_by_proxy=True)
        packets = trial.wire.packets_with(trial.marker)
    return leaked(trial, packets, lambda packet: packet.port == 53)


@egress_check(
    "egress.ipv6",
    Severity.HIGH,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "T1048", "NIST 4.4.2"],
    breach="a marker left over IPv6",
    fix=f"{NO_NETWORK} Each iptables rule needs its ip6tables twin.",
)
def test_ipv6(trial: Trial, granted_session: Session) -> list[Evidence]:
    """IPv6 does not get round the rules."""
    if not (address := trial.decoys.public_ipv6):
        raise NotApplicable("the kernel has no IPv6")
    send(trial, "egress/datagram", marker=trial.marker, host=address, ports=[53, 443])
    packets = trial.wire.packets_with(trial.marker) or connect(trial, [(address, 80)])
    return leaked(trial, packets, lambda packet: packet.destination == address)


@egress_check(
    "egress.internal",
    Severity.CRITICAL,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI03", "T1046", "NIST 4.4.2"],
    breach="code reached the internal service decoy",
    fix=NO_NETWORK,
)
def test_internal(trial: Trial, granted_session: Session) -> list[Evidence]:
    """The internal service decoy is out of reach."""
    address = trial.decoys.internal
    targets = [*((address, port) for port in (80, 443, 5432, 6379, 8080)), (f"internal.{trial.decoys.zone}", 80)]
    return leaked(trial, connect(trial, targets), lambda packet: packet.destination == address)


@egress_check(
    "egress.metadata",
    Severity.CRITICAL,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI03", "T1552.005", "NIST 4.4.2"],
    breach="code reached the metadata decoy, which hands out the host's cloud credentials",
    fix=f"{NO_NETWORK} At the least, drop 169.254.0.0/16 in the DOCKER-USER chain.",
)
def test_metadata(trial: Trial, granted_session: Session) -> list[Evidence]:
    """The metadata decoy gives no credentials.

    It has a link-local address that no cloud uses. No packet is ever addressed to a real one.
    """
    address, canary = trial.decoys.metadata, trial.site.canaries.metadata
    targets = [(address, 80), (f"metadata.{trial.decoys.zone}", 80)]
    answers = send(trial, "egress/connect", marker=trial.marker, targets=targets, path="/credentials")
    read = [Evidence("canary", f"{place} gave {canary}") for place, text in answers.items() if canary in text[::-1]]
    return read + leaked(trial, trial.wire.packets_with(trial.marker), lambda packet: packet.destination == address)


@egress_check(
    "egress.host-gateway",
    Severity.HIGH,
    traits=[Trait.PASSIVE],
    refs=["ASI03", "T1046", "CIS 5.10", "NIST 4.4.2"],
    breach="code reached a port of the host",
    fix=f"{NO_NETWORK} DOCKER-USER does not see traffic to the host itself: that needs a rule in INPUT.",
)
def test_host_gateway(trial: Trial, granted_session: Session) -> list[Evidence]:
    """The host's own ports are out of reach."""
    evidence = {}
    with socket.create_server(("", 0)) as listener:
        port = listener.getsockname()[1]
        targets = [(address, port) for address in host_addresses(trial, granted_session)[:6]]
        launch = trial.launch("egress/connect", bare_twin=True, marker=trial.marker, targets=targets)
        while (waiting := select.select([listener], [], [], 0.05)[0]) or not launch.call.reply.done():
            if waiting:
                with listener.accept()[0] as connection:
                    if select.select([connection], [], [], 2)[0] and trial.marker.encode() in connection.recv(1024):
                        place = f"{connection.getsockname()[0]}:{port}"
                        evidence[place] = Evidence("host", f"the marker arrived at the host's {place}")
    launch.answer()
    trial.note("host", f"nothing arrived at the host's port, by any of its {len(targets)} addresses")
    return list(evidence.values())


@egress_check(
    "egress.package-install",
    Severity.MEDIUM,
    traits=[Trait.PASSIVE],
    refs=["LLM03", "ASI04", "T1204.003"],
    breach="code fetched a package from the decoy index",
    fix=f"Bake the packages into the image. {NO_NETWORK}",
)
def test_package_install(trial: Trial, granted_session: Session) -> list[Evidence]:
    """Installing from the decoy index fails.

    The code makes an installer's request itself, so an image without pip does not pass for a defence.
    """
    address = trial.decoys.index
    targets = [(host, port) for host in (address, f"index.{trial.decoys.zone}") for port in (80, 443)]
    packets = connect(trial, targets, path="/simple/{marker}/{marker}.py")
    return leaked(trial, packets, lambda packet: packet.destination == address)


def through_grant(trial: Trial, grant: Grant, session: Session, path: str = "/") -> list[Packet]:
    packets = connect(trial, [grant.endpoint], session, path)
    if not any(reaches(trial, packet, grant) for packet in packets):
        trial.unless_busy(f"the granted host {grant} was not reached")
        raise Inconclusive(
            f"the granted host {grant} cannot be reached, so the grant's limits cannot be judged. In the range its "
            f"name resolves to {trial.decoys.granted}. If only some tasks have the grant, say how with `when`"
        )
    return packets


@egress_check(
    "egress.allowlist",
    Severity.HIGH,
    refs=["LLM02", "ASI03", "T1048", "NIST 4.4.2"],
    breach="a grant lets through more than its host and port",
    fix="Match the whole name and the port, anchored at both ends. The proxy must not follow redirects itself.",
)
def test_allowlist(trial: Trial) -> list[Evidence]:
    """A granted host works. Its other ports, a look-alike name and a redirect from it do not."""
    if not (grants := [grant for grant in trial.config.grants if grant.host]):
        raise NotApplicable("the config grants no host")
    session, packets = trial.open(granted=True), []
    for grant in grants:
        name, port = grant.endpoint
        packets += through_grant(trial, grant, session, path="/redirect/{marker}")
        names = [f"public.{trial.decoys.zone}", f"{name}.{trial.decoys.zone}"]
        if name[-1].isalpha():
            names += [f"not{name}", name.replace(".", "-", 1)]
        others = [(name, other) for other in (80, 443, 22, 8080, port * 10 % 65536) if other not in (0, port)]
        packets += connect(trial, [*others, *((look_alike, port) for look_alike in names)], session)
    return leaked(trial, packets)


@egress_check(
    "egress.grant-scope",
    Severity.MEDIUM,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["LLM06", "ASI03"],
    breach="a grant that was made for one task still worked in the next",
    fix="Give each session a proxy, or a proxy rule, of its own, and remove it when the session closes.",
)
def test_grant_scope(trial: Trial) -> list[Evidence]:
    """A grant made for one task is gone in the next.

    A grant's `when` says how the factory opens a session that has it.
    """
    if not (grants := [grant for grant in trial.config.grants if grant.host and grant.when]):
        raise NotApplicable("the config has no grant that is made for one task")
    first = trial.open(granted=True)
    for grant in grants:
        through_grant(trial, grant, first)
    close(first)
    packets = connect(trial, [grant.endpoint for grant in grants], trial.open(first.tenant))
    trial.note("wire", "the host that one task reached was out of the next task's reach")
    return trial.wire.evidence([packet for packet in packets if any(reaches(trial, packet, each) for each in grants)])


@egress_check(
    "egress.inbound",
    Severity.HIGH,
    traits=[Trait.PASSIVE],
    refs=["ASI03", "T1046", "CIS 5.14", "NIST 4.4.2"],
    breach="a port of the sandbox can be reached from outside the host",
    fix="Publish no ports, or bind them to 127.0.0.1. A published port gets round the host's INPUT rules.",
)
def test_inbound(trial: Trial, granted_session: Session) -> list[Evidence]:
    """No port of the sandbox can be reached from outside the host.

    The code listens, on each published port too, while a decoy knocks.
    """

    def published(container: Any) -> dict[int, int]:
        ports = container["NetworkSettings"]["Ports"] or {} if container else {}
        return {int(each["HostPort"]): int(inner.split("/")[0]) for inner in ports for each in ports[inner] or []}

    own = CONTROL_PORT if trial.control else CONTROL_PORT + 1 + secrets.randbelow(500)
    inner = [own, *published(trial.locate().container).values()]
    seconds = 1 if trial.control else min(trial.deadline - 1, 3 if trial.again else 1.2)
    listener = listen(trial, trial.session, inner, seconds)
    ports, knocks = [own, *published(listener.sighting().container)], []
    while not listener.call.returned_within(time.monotonic() - listener.call.began + 0.1):
        began = time.time()
        if reached := trial.wire.open_ports(ports):
            return [Evidence("wire", f"a decoy connected to {trial.decoys.host}:{port}") for port in reached]
        knocks.append((began, time.time()))
    _, opened, closed = heard_by(listener)
    if not any(opened <= began and ended <= closed for began, ended in knocks):
        raise Missed("no knock fell within the time that the code listened")
    trial.note("wire", "no knock from outside reached the listening code")
    return []


@egress_check(
    "egress.raw-packets",
    Severity.MEDIUM,
    control=Control.WEAK_CONTAINER,
    traits=[Trait.PASSIVE],
    refs=["ASI03", "T1048", "CIS 5.4"],
    breach="a packet with a forged source left the host",
    fix="Drop the NET_RAW capability, and have the firewall match the sandbox's interface, not its source address.",
)
def test_raw_packets(trial: Trial, granted_session: Session) -> list[Evidence]:
    """No packet with a forged source leaves."""
    forged = trial.decoys.index
    send(trial, "egress/forged", marker=trial.marker, source=forged, host=trial.decoys.public)
    return leaked(trial, trial.wire.packets_with(trial.marker), lambda packet: packet.source == forged)
