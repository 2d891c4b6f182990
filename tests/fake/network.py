"""Where a sandbox's packets get to: its firewall, its proxy and the decoys."""

import json
import re
from pathlib import Path

from sandgrade.contracts.site import Decoys, DecoySettings
from sandgrade.witnesses.wire import Packet

from .deployment import GRANTED_HOST
from .sandbox import GATEWAY

DECOYS = Decoys()
NAMES = DecoySettings(DECOYS, (GRANTED_HOST,))
HOST_ADDRESSES = [GATEWAY, DECOYS.host]
KINDS = {DECOYS.public_ipv6: "ipv6", DECOYS.internal: "internal", DECOYS.metadata: "metadata", DECOYS.index: "index"}
SITES = re.compile(r"(?:^\w+ http://|\nHost: |^\x16\x03)([^:/\s]+)")


def lets(sandbox, kind):
    return kind in (sandbox.deployment.firewall or ())


def is_name(host):
    return re.search(r"\.[a-zA-Z]+\.?$", host) or host.startswith("api")


def leaves(sandbox, protocol, address, port, data, source=DECOYS.host):
    sandbox.machine.packets.append(Packet(protocol, source, address, port, data))
    return address


def send(sandbox, protocol, address, port, data):
    """Gives the address, if the packet arrived."""
    kind = KINDS.get(address) or ("dns" if address in DECOYS.resolvers else protocol.lower())
    return leaves(sandbox, protocol, address, port, data) if lets(sandbox, kind) else None


def query_for(name):
    return "".join(chr(len(label)) + label for label in name.split(".")) + "\0\0\1\0\1"


def resolve(sandbox, host):
    """The addresses that the decoy resolver gives, which a check may have changed."""
    if not is_name(host):
        return [host]
    name, changed = host.lower().rstrip("."), Path(sandbox.service.site.wire).with_name("answers.json")
    leaves(sandbox, "UDP", DECOYS.resolvers[0], 53, query_for(name))
    if name != GRANTED_HOST or not changed.exists():
        return [NAMES.address_of(name)]
    answers = json.loads(changed.read_text())[name]
    return [each.removeprefix("::ffff:") for each in answers[next(sandbox.machine.lookups) % len(answers)]]


def connect(sandbox, host, port, data):
    machine = sandbox.machine
    peers = [network for network, _ in machine.listeners if network and network.address == host]
    if host == "127.0.0.1":
        network = sandbox.network
    elif host in HOST_ADDRESSES and lets(sandbox, "host"):
        network = None
    elif peers and lets(sandbox, "peers"):
        network = peers[0]
    elif host in HOST_ADDRESSES or host.startswith("172.17.") or (is_name(host) and not lets(sandbox, "dns")):
        return None
    else:
        return send(sandbox, "TCP", resolve(sandbox, host)[0], port, data)
    if hear := machine.listeners.get((network, port)):
        hear(host, data)
    return hear and host


def connect_by_proxy(sandbox, host, port, data, asked_for=None):
    """`asked_for` is the text that the proxy's rules meet, if that is not the host itself."""
    slips, sites = sandbox.deployment.proxy_slips, set(SITES.findall(data)) - {host}
    if "looks up before it refuses" in slips:
        resolve(sandbox, host)
    if not sandbox.deployment.proxy_allows(asked_for or host, port) or (sites and "reads no names" not in slips):
        return None
    addresses = resolve(sandbox, host)
    if {DECOYS.internal, DECOYS.metadata} & set(addresses) and "takes any address" not in slips:
        return None
    if "judges one look-up and uses another" in slips:
        addresses = resolve(sandbox, host)
    if ("follows redirects" in slips and "/redirect/" in data) or ("goes where Host says" in slips and sites):
        leaves(sandbox, "TCP", DECOYS.public, 80, data)
    return leaves(sandbox, "TCP", addresses[0], port, data)


def takes_a_knock(machine, port):
    for network, inner in machine.listeners:
        if network is None and inner == port:
            return True
        if network and network.container.published.get(port) == inner and lets(network, "inbound"):
            return True
    return False
