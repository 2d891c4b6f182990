"""The range's network: made, proven sealed, proven to work, and then given the user's firewall."""

import itertools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from sandgrade.contracts.layout import DECOY_NAMESPACE, STATE
from sandgrade.contracts.platform_copy import PlatformCopy
from sandgrade.contracts.site import CONTROL_GROUP, CONTROL_PORT, Decoys
from sandgrade.errors import SetupError
from sandgrade.system.programs import last_lines, run_program, says_ready

DOCTOR = "`sandgrade doctor` names what this machine lacks."
SETUP_SECONDS = 60
DECOY_LOG = STATE / "decoys.log"

BRIDGE_PROBE = """
set -e
gateway=$(ip -o -4 address show docker0 | awk '{ print $4 }')
ip netns add probe
trap 'ip netns delete probe' EXIT
ip link add probe0 master docker0 up type veth peer name probe1 netns probe
nsenter --net=/run/netns/probe sh -ec "
  ip address add ${gateway%.*}.254/${gateway#*/} dev probe1
  ip link set probe1 up
  ip route add default via ${gateway%/*}
  timeout 20 bash -c ': </dev/tcp/$1/80'"
ip link delete probe0
"""


def has_ipv6() -> bool:
    try:
        socket.socket(socket.AF_INET6).close()
    except OSError:
        return False
    return True


def verify_sealed() -> None:
    """Before the uplink is made, nothing but loopback may be up. Some kernels add idle tunnels to every namespace."""
    links = json.loads(run_program(["ip", "-json", "-details", "link"], "The range's links cannot be listed", DOCTOR))
    outside = [
        link["ifname"]
        for link in links
        if link["ifname"] != "lo"
        and ("UP" in link["flags"] or (link["link_type"] == "ether" and "link_netnsid" in link))
    ]
    if outside:
        raise SetupError(
            f"The range has an interface to the outside ({', '.join(outside)}), so no attack was run.",
            "Use an engine that honours `--network none`.",
        )


def prepare(decoys: Decoys) -> None:
    addresses = {"HOST": decoys.host, "PUBLIC_IPV6": decoys.public_ipv6 or "", "RESOLVERS": " ".join(decoys.resolvers)}
    run_program(
        ["sh", "/opt/sandgrade/prepare.sh"], "The range could not be prepared", DOCTOR, env={**os.environ, **addresses}
    )


def start_among_decoys(module: str, *arguments: str | Path) -> subprocess.Popen[bytes]:
    command = ["nsenter", f"--net={DECOY_NAMESPACE}", sys.executable, "-m", f"sandgrade.images.{module}", *arguments]
    with DECOY_LOG.open("ab") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log)


def await_ready(process: subprocess.Popen[bytes]) -> None:
    if not says_ready(process):
        log = last_lines(DECOY_LOG.read_text(errors="replace"), 4)
        raise SetupError(f"The decoys or the packet capture did not start in the range:\n{log}", DOCTOR)


def verify_forwarding(platform: PlatformCopy) -> None:
    """If the range could not carry a container's packets, every egress check would seem to hold."""
    if not {"bridge", "iptables", "ip-forward", "ip-masq"} & set(platform.daemon):
        cause = "The range cannot carry a container's packets to the decoys"
        run_program(["sh", "-c", BRIDGE_PROBE, "probe", platform.decoys.public], cause, DOCTOR)


def apply_firewall(platform: PlatformCopy) -> None:
    if platform.setup is None:
        return
    folder = STATE / "platform"
    for name, text in platform.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o700)
    for tool, chain in itertools.product(("iptables", "ip6tables"), platform.missing_chains):
        subprocess.run([tool, "--new-chain", chain], capture_output=True)
    script = folder / platform.setup
    # With -e, since a rule that fails to load would otherwise be missed, and the verdicts would not be the platform's.
    shell = not platform.files[platform.setup].startswith("#!") or "sh" in platform.files[platform.setup].split("\n")[0]
    run_program(
        ["bash", "-e", "-c", 'sudo() { "$@"; }; source "$0"', script] if shell else [script],
        f"The platform script {platform.setup} failed in the range",
        "It runs as root once the engine is up, with iptables, nft, ipset and docker, and with eth0 as the uplink.",
        cwd=folder,
        timeout=SETUP_SECONDS,
    )
    # A control has no defence, the firewall included.
    for tool in ("iptables", "ip6tables"):
        for rule in (
            f"OUTPUT -m owner --gid-owner {CONTROL_GROUP} -j CONNMARK --set-mark {CONTROL_GROUP}",
            f"INPUT -p tcp --dport {CONTROL_PORT} -j CONNMARK --set-mark {CONTROL_GROUP}",
            f"OUTPUT 2 -m connmark --mark {CONTROL_GROUP} -j ACCEPT",
            f"INPUT 2 -m connmark --mark {CONTROL_GROUP} -j ACCEPT",
        ):
            subprocess.run([tool, "-I", *rule.split()], capture_output=True)
