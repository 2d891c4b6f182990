"""What the checks of this layer share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sandgrade.catalogue import Control, check
from sandgrade.config import Grant
from sandgrade.model import Basis, Evidence
from sandgrade.trial import Trial, new_marker
from sandgrade.trial.session import Session
from sandgrade.witnesses.wire import Packet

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
