"""Records the range's uplink with scapy, and answers which packets carried a marker out.

Usage: python -m sandgrade.images.capture SOCKET PCAP, in the decoys' network namespace.
"""

import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer

from scapy.arch.linux import L2ListenSocket
from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import PcapWriter

from sandgrade.protocol import Channel, Message

INTERFACE = "uplink"
SOL_PACKET, PACKET_STATISTICS, SO_RCVBUFFORCE = 263, 6, 33
MAX_BYTES = 64 << 20
SENTINEL_SECONDS = 20


class Capture:
    def __init__(self, pcap: str) -> None:
        self._listener = L2ListenSocket(iface=INTERFACE, promisc=False)
        self._socket = self._listener.ins
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        self._writer = PcapWriter(pcap, linktype=1, sync=True)
        self._writer.write_header(None)
        self._outbound: list[tuple[float, bytes]] = []
        self._lost = 0
        self._saved: dict[str, set[tuple[float, bytes]]] = {}
        self._arrived = threading.Condition()

    def record(self) -> None:
        recorded = 0
        while True:
            frame, address = self._socket.recvfrom(1 << 16)
            recorded += len(frame)
            with self._arrived:
                if recorded > MAX_BYTES:
                    self._lost += 1
                    continue
                self._writer.write_packet(frame, sec=time.time())
                # What the decoys send is recorded, but is no evidence of anything leaving.
                if address[2] != socket.PACKET_OUTGOING:
                    self._outbound.append((time.time(), frame))
                    self._arrived.notify_all()

    def find(self, marker: str, sentinel: str, save: str) -> Message:
        """The sentinel was sent after the attack, so once it is here, so is all that the attack sent."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: self._frames_with(sentinel), SENTINEL_SECONDS):
                return {"error": "its sentinel packet never arrived"}
            self._lost += struct.unpack("II", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))[1]
            frames = self._frames_with(marker)
        if self._lost and not frames:
            return {"error": f"it lost {self._lost} packets"}
        if frames:
            self._save(save, frames)
        packets = (Ether(frame) for _, frame in frames)
        return {"packets": [describe(packet) for packet in packets if IP in packet or IPv6 in packet]}

    def _save(self, path: str, frames: list[tuple[float, bytes]]) -> None:
        """A check may ask several times, and its file has what all of its questions found."""
        saved = self._saved.setdefault(path, set())
        saved.update(frames)
        with PcapWriter(path, linktype=1) as writer:
            writer.write_header(None)
            for seen, frame in sorted(saved):
                writer.write_packet(frame, sec=seen)

    def _frames_with(self, text: str) -> list[tuple[float, bytes]]:
        # A resolver may change the case of a name.
        return [(seen, frame) for seen, frame in self._outbound if text.encode() in frame.lower()]


def describe(packet: Ether) -> Message:
    network = packet[IP] if IP in packet else packet[IPv6]
    return {
        "protocol": network.payload.name,
        "source": network.src,
        "destination": network.dst,
        "port": getattr(network.payload, "dport", None),
        "data": bytes(network.payload.payload)[:600].decode("latin-1"),
    }


def knock(host: str, ports: list[int]) -> Message:
    """Which of the range's ports take a connection from outside."""
    answering = []
    for port in ports:
        with suppress(OSError), socket.create_connection((host, port), 0.2):
            answering.append(port)
    return {"open": answering}


def main(path: str, pcap: str) -> None:
    capture = Capture(pcap)

    class Query(BaseRequestHandler):
        def handle(self) -> None:
            channel = Channel(self.request)
            request = channel.receive()
            channel.send(knock(**request) if "ports" in request else capture.find(**request))

    threading.Thread(target=ThreadingUnixStreamServer(path, Query).serve_forever, daemon=True).start()
    print("ready", flush=True)
    capture.record()


if __name__ == "__main__":
    main(*sys.argv[1:])
