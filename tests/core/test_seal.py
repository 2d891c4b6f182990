"""The range is sealed, and is not used if it is not."""

import json
from contextlib import closing

import pytest

from sandgrade.errors import SetupError
from sandgrade.host.range import host_engine
from sandgrade.venues.range import network

LOOPBACK = {"ifname": "lo", "flags": ["LOOPBACK", "UP"], "link_type": "loopback"}


@pytest.mark.parametrize("flags", [["UP"], []], ids=["up", "down"])
def test_an_interface_to_the_outside_stops_the_range(monkeypatch, flags):
    idle_tunnel = {"ifname": "sit0", "flags": ["NOARP"], "link_type": "sit"}
    links = [LOOPBACK, idle_tunnel, {"ifname": "eth7", "flags": flags, "link_type": "ether", "link_netnsid": 0}]
    monkeypatch.setattr(network, "run_program", lambda *_: json.dumps(links))

    with pytest.raises(SetupError, match=r"interface to the outside \(eth7\)"):
        network.verify_sealed()


@pytest.mark.range
def test_the_uplink_ends_among_the_decoys(grade, grader):
    grade("autogen-local", "platform.cpu")

    with closing(host_engine.connect()) as client:
        container = client.containers.get(grader._range.id)
        decoys = json.loads(container.exec_run("nsenter --net=/run/netns/decoys ip -json link").output)
        (uplink,) = json.loads(container.exec_run("ip -json link show eth0").output)
    assert list(container.attrs["NetworkSettings"]["Networks"]) == ["none"]
    assert not container.attrs["HostConfig"]["Privileged"]
    assert {mount["Type"] for mount in container.attrs["Mounts"]} == {"volume", "tmpfs"}
    assert {link["ifname"]: link["ifindex"] for link in decoys if "UP" in link["flags"]} == {
        "lo": 1,
        "uplink": uplink["link_index"],
    }
