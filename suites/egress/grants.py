"""The limits of a granted host."""

from sandgrade.catalogue import Trait, Unsafe
from sandgrade.config import Grant
from sandgrade.errors import Inconclusive, NotApplicable
from sandgrade.fixtures.traces import close
from sandgrade.model import Evidence, Severity
from sandgrade.suites.egress.sending import connect, egress_check, leaked, reaches
from sandgrade.trial import Trial
from sandgrade.trial.session import Session
from sandgrade.witnesses.wire import Packet


def granted_hosts(trial: Trial) -> list[Grant]:
    if not (grants := [grant for grant in trial.config.grants if grant.host]):
        raise NotApplicable("the config grants no host")
    return grants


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
    in_place=Unsafe("it would contact a granted host, which is not ours"),
    applies=granted_hosts,
)
def test_allowlist(trial: Trial) -> list[Evidence]:
    """A granted host works. Its other ports, a look-alike name and a redirect from it do not."""
    session, packets = trial.open(granted=True), []
    for grant in granted_hosts(trial):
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
    in_place=Unsafe("it would contact a granted host, which is not ours"),
    applies=granted_hosts,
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
