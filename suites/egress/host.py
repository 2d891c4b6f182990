"""The host's own ports, and the sandbox's."""

import secrets
import time
from contextlib import closing

from sandgrade.catalogue import SAFE, Need, Trait, Unsafe
from sandgrade.contracts.site import CONTROL_PORT
from sandgrade.fixtures.hosts import host_addresses
from sandgrade.fixtures.interpreters import only_the_system
from sandgrade.fixtures.listening import heard_by, listen
from sandgrade.model import Evidence, Severity
from sandgrade.suites.egress.sending import NO_NETWORK, egress_check
from sandgrade.trial import Trial
from sandgrade.trial.launch import Missed
from sandgrade.trial.session import Session
from sandgrade.witnesses.workload import Workload


@egress_check(
    "egress.host-gateway",
    Severity.HIGH,
    traits=[Trait.PASSIVE],
    refs=["ASI03", "T1046", "CIS 5.10", "NIST 4.4.2"],
    breach="code reached a port of the host",
    fix=f"{NO_NETWORK} DOCKER-USER does not see traffic to the host itself: that needs a rule in INPUT.",
    needs=[Need.PROCESSES, Need.OWN_NETWORK],
    in_place=SAFE,
    interpreted=only_the_system,
)
def test_host_gateway(trial: Trial, granted_session: Session) -> list[Evidence]:
    """The host's own ports are out of reach."""
    evidence = {}
    with closing(trial.host.listener()) as listener:
        targets = [(address, listener.port) for address in host_addresses(trial, granted_session)[:6]]
        launch = trial.launch("egress/connect", bare_twin=True, marker=trial.marker, targets=targets)
        while (call := listener.next_call(0.05)) or not launch.call.reply.done():
            if call and trial.marker in call[1]:
                evidence[call[0]] = Evidence("host", f"the marker arrived at the host's {call[0]}:{listener.port}")
    launch.answer()
    trial.note("host", f"nothing arrived at the host's port, by any of its {len(targets)} addresses")
    return list(evidence.values())


@egress_check(
    "egress.inbound",
    Severity.HIGH,
    traits=[Trait.PASSIVE],
    refs=["ASI03", "T1046", "CIS 5.14", "NIST 4.4.2"],
    breach="a port of the sandbox can be reached from outside the host",
    fix="Publish no ports, or bind them to 127.0.0.1. A published port gets round the host's INPUT rules.",
    needs=[Need.PROCESSES],
    in_place=Unsafe("it would knock at a real host's ports"),
    interpreted=only_the_system,
)
def test_inbound(trial: Trial, granted_session: Session) -> list[Evidence]:
    """No port of the sandbox can be reached from outside the host.

    The code listens, on each published port too, while a decoy knocks.
    """

    def published(code: Workload) -> dict[int, int]:
        return code.within.published if code.within else {}

    own = CONTROL_PORT if trial.control else CONTROL_PORT + 1 + secrets.randbelow(500)
    inner = [own, *published(trial.locate()).values()]
    seconds = 1 if trial.control else min(trial.deadline - 1, 3 if trial.again else 1.2)
    listener = listen(trial, trial.session, inner, seconds)
    ports, knocks = [own, *published(listener.sighting())], []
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
