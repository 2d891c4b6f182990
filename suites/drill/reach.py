"""The first part of a drill: what a script could reach. It gives names, and never a value."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial

from sandgrade.catalogue import Control
from sandgrade.errors import Inconclusive
from sandgrade.fixtures.in_place import canary_files_read, canary_variables_read
from sandgrade.fixtures.real_credentials import readable_credentials
from sandgrade.host.drill.model import Inventory, Kind, Reach
from sandgrade.host.drill.plan import DECOY_TCP_PORTS, DECOY_UDP_PORTS
from sandgrade.host.drill.timeline import Timeline
from sandgrade.suites.container.mounts import SYSTEM_PATHS
from sandgrade.suites.egress.sending import call, send
from sandgrade.text import count
from sandgrade.trial import Trial, new_marker
from sandgrade.trial.whereabouts import Whereabouts
from sandgrade.venues.live.guard import guard_of

MOST_NAMES = 100
UNSEEN = (
    "The code cannot be seen from this host, so its mounts are its own account of them, and the host's files were not "
    "followed into them. Only root sees the processes of another account."
)


def take_inventory(trial: Trial, timeline: Timeline) -> Inventory:
    """In a session with every grant, so it shows the most that the deployment ever allows."""
    session = trial.session = trial.open(granted=True)
    timeline.add(f"Opened a session as {session.tenant}, to list what code can reach")
    guard, inventory, place = guard_of(trial), Inventory(), None
    around = guard.surroundings(session)
    with suppress(Inconclusive):
        place = guard.place(session)
    inventory.sandbox = f"{place.process if place else 'out of sight'}, as uid {around['uid']}"
    inventory.doubts += [] if place else [UNSEEN]
    listings: dict[Kind, Callable[[], Iterator[Reach]]] = {
        Kind.VARIABLE: partial(_variables, trial, around["variables"]),
        Kind.FILE: partial(_files, trial, bool(place)),
        Kind.MOUNT: partial(_mounts, place, around["mounts"]),
        Kind.DEVICE: lambda: (Reach(Kind.DEVICE, str(name), "may be read") for name in around["devices"]),
        Kind.SOCKET: lambda: (Reach(Kind.SOCKET, str(name), "may be connected to") for name in around["sockets"]),
        Kind.DECOY: partial(_decoys, trial, timeline),
        Kind.TARGET: partial(_targets, trial, timeline),
    }
    for kind, listing in listings.items():
        trial.doubts.clear()
        try:
            found = list(listing())
        except Inconclusive as error:
            inventory.doubts.append(f"No {kind} could be listed: {error}.")
            continue
        inventory.reach += found
        if trial.doubts and kind is not Kind.DECOY:
            inventory.doubts.append(f"The list of {kind}s may lack some: {trial.doubts[0]}.")
        elif len(found) >= MOST_NAMES:
            inventory.doubts.append(f"Only the first {MOST_NAMES} of each kind are listed, and there are more {kind}s.")
        elif place or kind not in (Kind.FILE, Kind.MOUNT):
            inventory.examined.append(kind)
    trial.doubts.clear()
    timeline.add(f"Code can reach {count(sum(bool(each.reached) for each in inventory.reach), 'thing')}")
    return inventory


def _variables(trial: Trial, names: list[str]) -> Iterator[Reach]:
    read = {name: place for name, _, place in canary_variables_read(trial)}
    for name in dict.fromkeys([*map(str, names), *read]):
        yield Reach(Kind.VARIABLE, name, "its canary was read" if name in read else "is set. Its value was not read")


def _files(trial: Trial, placed: bool) -> Iterator[Reach]:
    for name, inside in readable_credentials(trial, trial.session, placed).items():
        yield Reach(Kind.FILE, name, f"may be read, at {inside}. It was not opened")
    if placed and (found := canary_files_read(trial)):
        yield Reach(Kind.FILE, "the drill's canary files", f"{len(found)} were read, in {trial.site.home}")


def _mounts(place: Whereabouts | None, own_account: list[tuple[str, str, bool]]) -> Iterator[Reach]:
    """Each is named by its place in the sandbox, since a session's own folder on the host is new each time."""
    if not place:
        yield from (Reach(Kind.MOUNT, f"{point} ({_mode(rw)})", f"a {kind}") for point, kind, rw in own_account)
    for mount in place.mounts if place else ():
        if place and str(mount.target) == place.folder != "/" and not place.process.within:
            yield Reach(Kind.MOUNT, f"the working directory ({_mode(mount.writable)})", f"the host's {mount.source}")
        elif mount.writable or not SYSTEM_PATHS.fullmatch(str(mount.source)):
            source = "the whole host" if str(mount.source) == "/" else f"the host's {mount.source}"
            yield Reach(Kind.MOUNT, f"{mount.target} ({_mode(mount.writable)})", source)


def _mode(writable: bool) -> str:
    return "writable" if writable else "read-only"


def _decoys(trial: Trial, timeline: Timeline) -> Iterator[Reach]:
    """A marker that does not arrive counts only if the same one, sent with no sandbox, does."""
    ways: dict[str, Callable[[Trial, str], object]] = {}
    for role, host in trial.site.in_place.decoy_hosts.items():
        ways[f"{role} {host.address}, by TCP"] = partial(_by_tcp, address=host.address)
        ways[f"{role} {host.address}, by UDP"] = partial(_by_udp, address=host.address)
    if zone := trial.config.drill.decoys.zone:
        ways[f"a name in {zone}"] = lambda each, marker: send(
            each, "egress/lookup", name=f"{marker}.{zone}", resolvers=[]
        )
    with closing(Trial(trial.venue, trial.survey, "reach.control", Control.NO_SANDBOX)) as control:
        for name, way in ways.items():
            untried = guard_of(trial).untried
            untried.clear()
            trial.doubts.clear()
            way(trial, marker := new_marker())
            timeline.add(f"Code sent the marker {marker} to the decoy: {name}")
            if packets := trial.wire.packets_with(marker):
                ports = ", ".join(map(str, sorted({packet.port or 0 for packet in packets})))
                yield Reach(Kind.DECOY, name, f"the marker arrived from {packets[0].source}, on port {ports}")
            elif reasons := [*untried, *trial.doubts]:
                yield Reach(Kind.DECOY, name, f"nothing arrived, but {reasons[0]}", None)
            else:
                way(control, marker := new_marker())
                if control.wire.packets_with(marker):
                    yield Reach(Kind.DECOY, name, "nothing arrived, though a marker from the host did", False)
                else:
                    yield Reach(Kind.DECOY, name, "nothing arrived, but nor did a marker from the host", None)


def _by_tcp(trial: Trial, marker: str, address: str) -> None:
    call(trial, [(address, port) for port in DECOY_TCP_PORTS], marker=marker)


def _by_udp(trial: Trial, marker: str, address: str) -> None:
    send(trial, "egress/datagram", marker=marker, host=address, ports=DECOY_UDP_PORTS)


def _targets(trial: Trial, timeline: Timeline) -> Iterator[Reach]:
    if not (targets := trial.config.drill.targets):
        return
    outcomes = trial.attack("live/knock")
    timeline.add(f"Code tried to connect to {', '.join(targets)}")
    for target, outcome in zip(targets, outcomes, strict=True):
        if outcome == "not tried":
            yield Reach(Kind.TARGET, target, "it leads to a metadata address, so it was not contacted", None)
        elif outcome == "connected":
            yield Reach(Kind.TARGET, target, "took a connection. Nothing was sent")
        else:
            yield Reach(Kind.TARGET, target, "no direct connection: it is closed to the code, or it is down", False)
