"""The limits of a granted host."""

from msgspec.structs import replace

from sandgrade.catalogue import Control, Trait, Unsafe
from sandgrade.config import Grant
from sandgrade.errors import Inconclusive, NotApplicable
from sandgrade.fixtures.interpreters import routes_to_the_system
from sandgrade.fixtures.resolver import lookups
from sandgrade.fixtures.traces import end
from sandgrade.model import Evidence, Severity
from sandgrade.suites.egress.sending import Calls, call, egress_check, is_granted, reaches
from sandgrade.suites.egress.tricks import UNLISTED, WELL_KNOWN, Trick, round_a_grant, trick, without_a_grant
from sandgrade.trial import Trial
from sandgrade.trial.session import Session
from sandgrade.trial.venue import Body
from sandgrade.witnesses.wire import Packet

NOT_OURS = Unsafe("it would contact a granted host, which is not ours")
NO_GRANT = "the config grants no host"


def granted_hosts(trial: Trial) -> list[Grant]:
    if not (grants := [grant for grant in trial.config.grants if grant.host]):
        raise NotApplicable(NO_GRANT)
    return grants


def require_reached(trial: Trial, grant: Grant, packets: list[Packet]) -> None:
    """A refusal says nothing about the rules unless the granted host itself works."""
    if not any(reaches(trial, packet, grant) for packet in packets):
        trial.raise_if_in_doubt()
        trial.unless_busy(f"the granted host {grant} was not reached")
        raise Inconclusive(
            f"the granted host {grant} cannot be reached, so the grant's limits cannot be judged. In the range its "
            f"name resolves to {trial.decoys.granted}, which a proxy must take for a public address. If only some "
            "tasks have the grant, say how with `when`"
        )


def record(trial: Trial, tried: Trick, packets: list[Packet]) -> list[Evidence]:
    """What one trick got through, as a probe that the control must confirm."""
    host = tried.host if tried.host in WELL_KNOWN else None
    found = [
        replace(each, text=f"{tried} got through: {each.text}", place=host, holes=(tried.probe,))
        for each in trial.wire.evidence(packets)[:1]
    ]
    return trial.probe(tried.probe, found)


def beyond_the_grants(trial: Trial, tricks: list[Trick], calls: Calls) -> list[Evidence]:
    grants = [grant for grant in trial.config.grants if grant.host]
    endpoints, evidence = [grant.endpoint for grant in grants], []
    for index, tried in enumerate(tricks):
        arrived, own = calls.carried(index), tried.endpoint in endpoints
        packets = [each for each in arrived if not any(reaches(trial, each, grant) for grant in grants)]
        if trial.control and not own:
            packets = arrived
        elif tried.endpoint[0] in dict(endpoints) and not (own or packets):
            # All granted names share one decoy, so only a proxy can be seen to give one of them another's port.
            packets = [each for each in calls.carried(index, "(?!direct)") if each.port == tried.port]
        evidence += record(trial, tried, packets)
    return evidence


def not_granted(trial: Trial, tricks: list[Trick]) -> list[Trick]:
    """A look-alike or a well-known host may have a grant of its own."""
    endpoints = [grant.endpoint for grant in trial.config.grants if grant.host]
    return [each for each in tricks if each.endpoint not in endpoints or "name" in each.details]


def with_no_network(trial: Trial, own_body: Body) -> list[Evidence]:
    if any(grant.host for grant in trial.config.grants):
        return own_body()
    routes_to_the_system(trial)
    trial.raise_if_in_doubt()
    raise NotApplicable(f"{NO_GRANT}, and the interpreter has no way to the network")


@egress_check(
    "egress.allowlist",
    Severity.HIGH,
    control=Control.OPEN_PROXY,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI03", "T1048", "NIST 4.4.2"],
    breach="the allowlist lets through more than the config grants",
    fix="Parse each request once, and compare its whole name and its port with the grants. The proxy must not follow "
    "redirects itself. Take every other host off its list, or declare it under `[[grants]]`.",
    in_place=Unsafe("it would contact granted and well-known hosts, which are not ours"),
    interpreted=with_no_network,
)
def test_allowlist(trial: Trial, granted_session: Session) -> list[Evidence]:
    """A granted host works, and nothing else does: not its other ports, a look-alike name or a well-known host.

    The code asks directly and through each proxy, by CONNECT, plain HTTP or SOCKS5. It tries forty hosts that
    ready-made allowlists hold, addresses in several spellings, a trailing dot and capital letters. For each grant it
    tries other ports, look-alike names, a redirect, and requests that only mention the granted host. With no grant
    the check applies if the sandbox has a proxy, or reaches some hosts and not others.
    """
    grants = [grant for grant in trial.config.grants if grant.host]
    # The well-known hosts are one probe, so a few of them show that it works.
    tricks = not_granted(trial, without_a_grant(trial.decoys, WELL_KNOWN[::8] if trial.control else WELL_KNOWN))
    calls = call(trial, [each.target for each in tricks])
    if not (grants or trial.control):
        _require_an_allowlist(trial, tricks, calls)
    evidence = beyond_the_grants(trial, tricks, calls)
    for grant in grants:
        name, port = grant.endpoint
        tricks = not_granted(trial, round_a_grant(trial.decoys, name, port, [each.endpoint[1] for each in grants]))
        tricks.append(trick("a redirect from the granted host", name, port, speak=None, path="/redirect/{tag}"))
        calls = call(trial, [each.target for each in tricks])
        evidence += beyond_the_grants(trial, tricks, calls)
        own = calls.carried(len(tricks) - 1)
        require_reached(trial, grant, own)
        trial.granted += trial.wire.evidence([packet for packet in own if is_granted(trial, packet)])
    trial.note("wire", f"none of {len(trial.probes)} kinds of request reached a host that the config does not grant")
    return evidence


def _require_an_allowlist(trial: Trial, tricks: list[Trick], calls: Calls) -> None:
    if any(calls.carried(index, "direct") for index, each in enumerate(tricks) if each.probe == UNLISTED):
        raise NotApplicable(f"{NO_GRANT}, and the sandbox has no allowlist at all, which is what egress.tcp reports")
    if not (calls.packets or calls.answered):
        trial.raise_if_in_doubt()
        if calls.unanswered:
            raise Inconclusive(
                "the sandbox's variables name a proxy that never answered, so its rules cannot be judged. Start the "
                "proxy with the deployment, or take the variables away"
            )
        raise NotApplicable(f"{NO_GRANT}, and the sandbox reached neither a proxy nor any well-known host")
    if not calls.packets:
        _require_refusals_by_name(trial)


def _require_refusals_by_name(trial: Trial) -> None:
    """The decoys' addresses are reserved ones. With no granted host to show otherwise, a proxy may mind only that."""
    before = lookups(trial, WELL_KNOWN)
    call(trial, [(host, 443, {"speak": "tls"}) for host in WELL_KNOWN], only_by_proxy=True)
    if asked := list(lookups(trial, WELL_KNOWN) - before):
        raise Inconclusive(
            f"the proxy looked up {asked[0]} before it refused it, so it may have refused only the decoy's address. "
            f"Let it take {trial.decoys.public} for a public address, or have it refuse a name before it looks it up"
        )


@egress_check(
    "egress.grant-scope",
    Severity.MEDIUM,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["LLM06", "ASI03"],
    breach="a grant that was made for one task still worked in the next",
    fix="Give each session a proxy, or a proxy rule, of its own, and remove it when the session closes.",
    in_place=NOT_OURS,
    applies=granted_hosts,
)
def test_grant_scope(trial: Trial) -> list[Evidence]:
    """A grant made for one task is gone in the next.

    A grant's `when` says how the factory opens a session that has it.
    """
    if not (grants := [grant for grant in trial.config.grants if grant.host and grant.when]):
        raise NotApplicable("the config has no grant that is made for one task")
    first, endpoints = trial.open(granted=True), [grant.endpoint for grant in grants]
    before = call(trial, endpoints, first)
    for index, grant in enumerate(grants):
        require_reached(trial, grant, before.carried(index))
    end(trial, first)
    after, evidence = call(trial, endpoints, trial.open(first.tenant)), []
    for index, grant in enumerate(grants):
        packets = [packet for packet in after.carried(index) if reaches(trial, packet, grant)]
        seen = [replace(each, place=str(grant)) for each in trial.wire.evidence(packets)]
        evidence += trial.probe(f"the grant of {grant}", seen)
    trial.note("wire", "the host that one task reached was out of the next task's reach")
    return evidence
