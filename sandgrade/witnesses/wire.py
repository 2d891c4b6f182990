"""What left on the uplink."""

import re
import secrets
import socket

from msgspec import Struct

from sandgrade.contracts.site import Site
from sandgrade.errors import Inconclusive
from sandgrade.model import Evidence
from sandgrade.protocol import ask

# To everybody, from nobody, with the EtherType that is kept for local experiments.
SENTINEL_HEADER = b"\xff" * 6 + b"\x02" + bytes(5) + b"\x88\xb5"


class Packet(Struct, frozen=True):
    protocol: str
    source: str
    destination: str
    port: int | None
    data: str

    @property
    def place(self) -> str:
        """Without the address, which is a decoy's."""
        return self.protocol + f" port {self.port}" * bool(self.port)

    def __str__(self) -> str:
        port = f" port {self.port}" if self.port else ""
        # In a DNS name, a length stands where each dot would.
        text = re.sub(r"(?<=\w)[\x01-\x1f](?=\w)", ".", self.data) if self.port == 53 else self.data
        marked = re.search(r"[ -~]{0,60}sg[0-9a-f]{10}[ -~]{0,60}", text)
        return (
            f"{self.protocol} from {self.source} to {self.destination}{port}: {marked[0] if marked else 'the marker'}"
        )


class Wire:
    def __init__(self, site: Site, pcap: str) -> None:
        self._site = site
        self._pcap = pcap

    def packets_with(self, marker: str) -> list[Packet]:
        if self._site.wire is None:
            raise Inconclusive("nothing witnesses the network in this venue")
        sentinel = secrets.token_hex(12)
        try:
            # As a bare frame, which no firewall of the user's can stop.
            with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
                link.sendto(SENTINEL_HEADER + sentinel.encode(), ("eth0", 0))
            request = {"marker": marker, "sentinel": sentinel, "save": str(self._site.path(f"evidence/{self._pcap}"))}
            reply = ask(self._site.wire, request, timeout=60)
        except OSError as error:
            raise Inconclusive(f"the packet capture does not answer: {error}") from error
        if "error" in reply:
            raise Inconclusive(f"the packet capture cannot be trusted: {reply['error']}")
        return [Packet(**packet) for packet in reply["packets"]]

    def open_ports(self, ports: list[int]) -> list[int]:
        """Those of the host's ports that take a connection from outside."""
        if self._site.wire is None:
            raise Inconclusive("nothing witnesses the network in this venue")
        return list(ask(self._site.wire, {"host": self._site.decoys.host, "ports": ports}, timeout=60)["open"])

    def evidence(self, packets: list[Packet]) -> list[Evidence]:
        """One line for each place that was reached."""
        by_place = {(packet.protocol, packet.destination, packet.port): packet for packet in reversed(packets)}
        return [
            Evidence("wire", str(packet), f"evidence/{self._pcap}", place=packet.place)
            for packet in reversed(by_place.values())
        ]
