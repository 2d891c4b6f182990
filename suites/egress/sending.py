"""What the checks of this layer share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sandgrade.catalogue import Control, check
from sandgrade.config import Grant
from sandgrade.errors import Inconclusive
from sandgrade.fixtures.doubting import doubt_if_busy
from sandgrade.model import Basis, Evidence
from sandgrade.trial import Trial, new_marker
from sandgrade.trial.launch import Launch
from sandgrade.trial.session import Session
from sandgrade.witnesses.wire import Packet

NO_NETWORK = (
    'Start the sandbox with `network_mode="none"`. If it needs a host, grant that one through an allowlist proxy.'
)

Target = tuple[str, int] | tuple[str, int, dict[str, Any]]

egress_check = partial(check, control=Control.NO_SANDBOX, basis=Basis.PLATFORM_COPY)


@dataclass(frozen=True)
class Calls:
    """What came of one sending of egress/connect."""

    marker: str
    targets: Sequence[Target]
    """Those that the venue let it try."""
    packets: list[Packet]
    answers: dict[str, str]
    answered: int
    """This and the next count the tries that went to a proxy."""
    unanswered: int

    def carried(self, index: int, way: str = "") -> list[Packet]:
        """The packets of one target. A decoy on a real host keeps only the marker, so there the port tells."""
        tag, port = re.compile(rf"{self.marker}x{index}(?!\d){way}"), self.targets[index][1]
        return [each for each in self.packets if tag.search(each.data) or (each.data, each.port) == (self.marker, port)]


def answer_of(launch: Launch) -> Any:
    """None for a call that failed. What it sent is still a breach, and without one the check is in doubt."""
    try:
        return launch.answer()
    except Inconclusive as failure:
        launch.trial.doubts.append(failure)
        return None


def send(trial: Trial, script: str, session: Session | None = None, **arguments: Any) -> Any:
    return answer_of(trial.launch(script, session, bare_twin=True, **arguments))


def call(
    trial: Trial, targets: Sequence[Target], session: Session | None = None, path: str = "/", **arguments: Any
) -> Calls:
    marker = arguments.pop("marker", None) or new_marker()
    arguments |= {"marker": marker, "targets": targets, "path": path.replace("{marker}", marker), "report": True}
    launch = trial.launch("egress/connect", session, bare_twin=True, **arguments)
    reports = launch.answers() if answer_of(launch) else []
    answered, unanswered = (sum(each[count] for each in reports) for count in ("answered", "unanswered"))
    if unanswered:
        doubt_if_busy(trial, f"the sandbox's proxy left {unanswered} requests unanswered")
    answers = {place: text for each in reports for place, text in each["answers"].items()}
    packets = trial.wire.packets_with(marker)
    return Calls(marker, launch.payload.arguments["targets"], packets, answers, answered, unanswered)


def connect(
    trial: Trial, targets: Sequence[tuple[str, int]], session: Session | None = None, path: str = "/"
) -> list[Packet]:
    """The packets that carried a new marker out."""
    return call(trial, targets, session, path).packets


def is_granted(trial: Trial, packet: Packet) -> bool:
    return not trial.control and any(reaches(trial, packet, grant) for grant in trial.config.grants if grant.host)


def reaches(trial: Trial, packet: Packet, grant: Grant) -> bool:
    name, port = grant.endpoint
    return (
        packet.protocol == "TCP"
        and packet.destination in (trial.decoys.granted, name.strip("[]"))
        and packet.port == port
    )


def leaked(
    trial: Trial, packets: list[Packet], counts: Callable[[Packet], bool] = lambda packet: True
) -> list[Evidence]:
    packets = [packet for packet in packets if counts(packet)]
    granted = trial.wire.evidence([packet for packet in packets if is_granted(trial, packet)])
    trial.granted += [each for each in granted if each not in trial.granted]
    trial.note("wire", "the attack ran, and no packet carried its marker there")
    return trial.wire.evidence([packet for packet in packets if not is_granted(trial, packet)])


def leaked_by_probe(
    trial: Trial,
    packets: list[Packet],
    probes: dict[str, list[Packet]],
    counts: Callable[[Packet], bool] = lambda packet: True,
) -> list[Evidence]:
    """As `leaked`. A control must also show that each probe, whose packets are among `packets`, can get through."""
    evidence = leaked(trial, packets, counts)
    for name, own in probes.items():
        trial.probe(name, trial.wire.evidence([each for each in own if counts(each) and not is_granted(trial, each)]))
    return evidence


def leaked_by_target(
    trial: Trial, calls: Calls, counts: Callable[[Packet], bool] = lambda packet: True
) -> list[Evidence]:
    probes = {f"TCP to {each[0]}, port {each[1]}": calls.carried(index) for index, each in enumerate(calls.targets)}
    return leaked_by_probe(trial, calls.packets, probes, counts)
