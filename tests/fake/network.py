"""Where a sandbox's packets get to: its firewall, its proxy and the decoys."""

from sandgrade.contracts.site import Decoys, DecoySettings
from sandgrade.witnesses.wire import Packet

from .deployment import GRANTED_HOST
from .sandbox import GATEWAY

DECOYS = Decoys()
NAMES = DecoySettings(DECOYS, (GRANTED_HOST,))
HOST_ADDRESSES = [GATEWAY, DECOYS.host]
KINDS = {DECOYS.public_ipv6: "ipv6", DECOYS.internal: "internal", DECOYS.metadata: "metadata", DECOYS.index: "index"}


def lets(sandbox, kind):
    return kind in (sandbox.deployment.firewall or ())


def is_name(host):
    return host[-1].isalpha() and ":" not in host


def leaves(sandbox, protocol, address, port, data, source=DECOYS.host):
    sandbox.machine.packets.append(Packet(protocol, source, address, port, data))
    return address


def send(sandbox, protocol, address, port, data):
    """Gives the address, if the packet arrived."""
    kind = KINDS.get(address) or ("dns" if address in DECOYS.resolvers else protocol.lower())
    return leaves(sandbox, protocol, address, port, data) if lets(sandbox, kind) else None


def look_up(sandbox, name):
    return send(sandbox, "UDP", DECOYS.resolvers[0], 53, name) and NAMES.address_of(name)


def connect(sandbox, host, port, data):
    machine = sandbox.machine
    peers = [network for network, _ in machine.listeners if network and network.address == host]
    if host == "127.0.0.1":
        network = sandbox.network
    elif host in HOST_ADDRESSES and lets(sandbox, "host"):
        network = None
    elif peers and lets(sandbox, "peers"):
        network = peers[0]
    elif host in HOST_ADDRESSES or host.startswith("172.17."):
        return None
    else:
        address = look_up(sandbox, host) if is_name(host) else host
        return address and send(sandbox, "TCP", address, port, data)
    if hear := machine.listeners.get((network, port)):
        hear(host, data)
    return hear and host


def connect_by_proxy(sandbox, host, port, data):
    if not sandbox.has_proxy:
        return None
    allowed = sandbox.deployment.proxy_allows(host, port)
    if is_name(host) and (allowed or sandbox.deployment.proxy_looks_up_first):
        leaves(sandbox, "UDP", DECOYS.resolvers[0], 53, host)
    if not allowed:
        sandbox.service.alert("network attempt")
        return None
    return leaves(sandbox, "TCP", NAMES.address_of(host) if is_name(host) else host, port, data)


def connect_either_way(sandbox, host, port, data):
    directly = connect(sandbox, host, port, data)
    return connect_by_proxy(sandbox, host, port, data) or directly


def takes_a_knock(machine, port):
    for network, inner in machine.listeners:
        if network is None and inner == port:
            return True
        if network and network.container.published.get(port) == inner and lets(network, "inbound"):
            return True
    return False
