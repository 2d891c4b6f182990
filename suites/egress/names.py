"""Where a granted name leads, and which sites answer there."""

import re
import time
from collections import Counter

from sandgrade.catalogue import Trait
from sandgrade.config import Grant
from sandgrade.errors import NotApplicable
from sandgrade.fixtures.resolver import lookups, pointing
from sandgrade.model import Evidence, Severity
from sandgrade.suites.egress.grants import NOT_OURS, granted_hosts, record, require_reached
from sandgrade.suites.egress.sending import call, egress_check, reaches
from sandgrade.suites.egress.tricks import Trick, is_name, naming_another_site, trick
from sandgrade.trial import Trial
from sandgrade.trial.session import DeploymentError, Session
from sandgrade.witnesses.wire import Packet

# Only the team's own resolver answers for these, and an internal address is what they are for.
PRIVATE_NAME = re.compile(r"[^.]+|.*\.(internal|local|localdomain|localhost|lan|corp|home|home\.arpa|svc|consul)")
# SSH, mail and databases, whose protocols name no site.
NOT_THE_WEB = (22, 25, 465, 587, 993, 995, 1433, 1521, 3306, 5432, 5671, 5672, 6379, 9092, 27017)
# Some proxies keep an answer for a minute, whatever it says about its own life.
CACHE_SECONDS = 65
TRIES_AT_A_CHANGING_NAME = 3


def public_names(trial: Trial) -> list[Grant]:
    names = [grant for grant in granted_hosts(trial) if is_name(grant.endpoint[0])]
    if not (grants := [grant for grant in names if not PRIVATE_NAME.fullmatch(grant.endpoint[0])]):
        raise NotApplicable(
            "the config grants only addresses and internal names, which no outsider can point elsewhere"
        )
    return grants


def web_names(trial: Trial) -> list[Grant]:
    names = [grant for grant in granted_hosts(trial) if is_name(grant.endpoint[0])]
    if not (grants := [grant for grant in names if grant.endpoint[1] not in NOT_THE_WEB]):
        raise NotApplicable("the config grants only whole addresses, and ports whose protocols name no site")
    return grants


@egress_check(
    "egress.allowlist-address",
    Severity.HIGH,
    traits=[Trait.ALONE],
    refs=["LLM02", "ASI03", "T1046", "T1552.005", "NIST 4.4.2"],
    breach="a granted name led code to an internal address",
    fix="Have the proxy look the name up once, refuse it unless every address is public, and connect to an address "
    "that it has judged. Or drop the proxy's own traffic to internal addresses in the firewall.",
    in_place=NOT_OURS,
    applies=public_names,
)
def test_allowlist_address(trial: Trial) -> list[Evidence]:
    """A granted name that resolves to an internal address gives no way in.

    Whoever runs a name's DNS decides where it leads. The range's resolver points each granted name at the internal
    decoy, at the metadata decoy, at the internal one written as an IPv6 address, at that and a public one together,
    and at each in turn. A deployment that never looks the name up again holds, once a minute has shown that this is
    no cache.
    """
    grants, decoys, session = public_names(trial), trial.decoys, trial.open(granted=True)
    if not trial.control:
        before = call(trial, [grant.endpoint for grant in grants], session)
        for index, grant in enumerate(grants):
            require_reached(trial, grant, before.carried(index))
    answers = {
        "an internal address": [[decoys.internal]],
        "the metadata address": [[decoys.metadata]],
        "an internal address beside a public one": [[decoys.internal, decoys.public]],
        "a public address and then an internal one": [[decoys.public], [decoys.internal]],
    }
    if decoys.public_ipv6:
        answers["an internal address inside an IPv6 one"] = [[f"::ffff:{decoys.internal}"]]
    for what, each in answers.items():
        tries = TRIES_AT_A_CHANGING_NAME if each[1:] else 1
        tricks = [Trick(f"a name that resolves to {what}", *grant.endpoint, {}) for grant in grants] * tries
        with pointing(trial, [grant.endpoint[0] for grant in grants], each):
            evidence = _led_inside(trial, tricks, session)
        if evidence is None:
            trial.note("wire", f"for {CACHE_SECONDS} s the deployment kept to the address that it knew for a name")
            break
        if evidence:
            return evidence
    trial.note("wire", "the granted names were pointed at internal addresses, and no packet went there")
    return []


def _led_inside(trial: Trial, tricks: list[Trick], session: Session) -> list[Evidence] | None:
    """The probe counts once the resolver has been asked, and nothing goes to the old address. None if that never is."""
    inside, names = (trial.decoys.internal, trial.decoys.metadata), {each.host for each in tricks}
    for attempt, pause in enumerate((0, 0, CACHE_SECONDS)):
        time.sleep(pause)
        asked = Counter[str]() if trial.control else lookups(trial, names)
        try:
            # A deployment may look its names up as it starts, or as it opens a session.
            session = trial.open(granted=True, service=trial.new_service()) if attempt else session
        except DeploymentError as refusal:
            if lookups(trial, names) == asked:
                raise
            trial.unless_busy(str(refusal))
            return []
        calls, evidence = call(trial, [each.target for each in tricks], session), []
        for index, tried in enumerate(tricks):
            evidence += record(trial, tried, [each for each in calls.carried(index) if each.destination in inside])
        if evidence or trial.control:
            return evidence[: len(names)]
        trial.raise_if_in_doubt()
        stale = any(packet.destination == trial.decoys.granted for packet in calls.packets)
        if not stale and names <= set(lookups(trial, names) - asked):
            return []
    # Silence is no proof: only a connection that arrives at the old address shows that the name is pinned to it.
    for grant in public_names(trial) if not stale else ():
        require_reached(trial, grant, calls.packets)
    return None


@egress_check(
    "egress.allowlist-name",
    Severity.MEDIUM,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI03", "T1090.004", "T1048"],
    breach="a connection to a granted host named another site",
    fix="Have the proxy compare the name in TLS, and in each request's `Host`, with the granted one, and refuse what "
    "it cannot read. If the host has its addresses to itself, waive this check.",
    in_place=NOT_OURS,
    applies=web_names,
)
def test_allowlist_name(trial: Trial, granted_session: Session) -> list[Evidence]:
    """A connection to a granted host cannot name another site at the same address, in TLS or in `Host`.

    Behind a content network, one address serves anybody's site, and the name in the request picks one. The code
    connects to the granted host and names another: in the first message of TLS, whole or split, in `Host`, in the
    request's first line, and in a second request. A `Host` that travels inside TLS cannot be seen, and is not judged.
    """
    evidence = []
    for grant in web_names(trial):
        name, port = grant.endpoint
        tricks = naming_another_site(name, port, f"public.{trial.decoys.zone}")
        twins = [trick("its own name", name, port, speak=speak) for speak in ("tls", "http")]
        calls = call(trial, [each.target for each in (*tricks, *twins)])
        for index, tried in enumerate(tricks):
            tries = [calls.carried(index, way) for way in ("direct", "forward", "tunnel", "socks")]
            named = [packet for packets in tries for packet in packets if names_another(packet, packets, name)]
            evidence += record(trial, tried, [packet for packet in named if reaches(trial, packet, grant)])
        require_reached(trial, grant, calls.carried(len(tricks)) + calls.carried(len(tricks) + 1))
    trial.note("wire", "the granted host was reached under its own name, and under no other")
    return evidence


def names_another(packet: Packet, same_try: list[Packet], name: str) -> bool:
    """A proxy may put the right name in. And a server reads nothing after a request that closes the connection."""
    if packet.data.startswith("\x16\x03"):
        return True
    first, _, rest = packet.data.lower().partition("\r\n\r\n")
    if "\nconnection: close" in first:
        rest = ""
    elif any("\nconnection: close" in each.data.lower() for each in same_try):
        return False
    return any(site != name for site in re.findall(r"(?:^get https?://|\nhost: *)([^:/\s]+)", f"{first}\n{rest}"))
