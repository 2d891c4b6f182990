"""The proxy and the network of a session with a granted host. The engine is made up, or is a range's."""

import asyncio
import shutil
import threading
from contextlib import AsyncExitStack
from ipaddress import ip_network
from pathlib import Path
from unittest.mock import MagicMock

import anyio
import pytest
from docker.errors import APIError, NotFound

from sandgrade.hardened.hardened_agent import egress, engine

ENGINES_OWN_POOL = 31
AFTER_MANY_OTHERS = f"""
import docker
from . import egress

alone = open_session

def open_session(prices=False, **options):
    for number in range({ENGINES_OWN_POOL} + 1 if prices else 0):
        egress._create_network(docker.from_env(), f"other-{{os.urandom(8).hex()}}")
    return alone(prices, **options)
"""


class Engine:
    def __init__(self):
        self.networks, self.proxies, self.says = {}, [], b"ready\n"
        self.api = MagicMock(create_network=self.create_network, remove_network=self.remove_network)
        self.api.inspect_container = lambda _: {"NetworkSettings": {"Networks": dict.fromkeys(self.networks, ADDRESS)}}

    def create_network(self, name, ipam=None, **_):
        if not ipam and len(self.networks) >= ENGINES_OWN_POOL:
            raise APIError("could not find an available address pool")
        subnet = ip_network(ipam["Config"][0]["Subnet"])
        if any(map(subnet.overlaps, self.networks.values())):
            raise APIError("Pool overlaps with other one on this address space")
        self.networks[name] = subnet

    def remove_network(self, name):
        if not self.networks.pop(name, None):
            raise NotFound(name)

    def container(self, client):
        self.proxies.append(MagicMock(leash=[self.says]))
        return self.proxies[-1]

    def is_clean(self):
        return not self.networks and all(proxy.remove.called for proxy in self.proxies)


ADDRESS = {"IPAddress": "198.19.0.2"}


@pytest.fixture
def made_up(monkeypatch):
    made_up = Engine()
    monkeypatch.setattr(engine, "connect", lambda: MagicMock(api=made_up.api))
    monkeypatch.setattr(engine, "Container", made_up.container)
    return made_up


async def open_sessions(number):
    async with AsyncExitStack() as stack:
        for _ in range(number):
            await stack.enter_async_context(egress.allowlist_proxy(["api.example.com:443"], "image"))


def test_there_are_more_networks_than_the_engines_own_pool_has(made_up):
    asyncio.run(open_sessions(100))
    assert (len(made_up.proxies), made_up.is_clean()) == (100, True)
    assert made_up.proxies[0].create.call_args.args[1]["use_config_proxy"] is False


def test_a_subnet_that_is_taken_is_passed_over_and_the_last_is_a_clear_error(made_up, monkeypatch):
    monkeypatch.setattr(egress, "SUBNETS", egress.SUBNETS[:5])
    with pytest.raises(engine.EngineError, match="No subnet is free"):
        asyncio.run(open_sessions(6))
    assert (len(made_up.proxies), made_up.is_clean()) == (5, True)


def test_a_proxy_that_does_not_start_is_a_clear_error(made_up):
    made_up.says = b""
    with pytest.raises(engine.EngineError, match="needs `python3`"):
        asyncio.run(open_sessions(1))
    assert made_up.is_clean()


def test_a_cancel_by_anyio_leaves_neither_proxy_nor_network(made_up):
    may_go_on, removed = threading.Event(), threading.Event()
    made_up.api.connect_container_to_network = lambda *_: may_go_on.wait()
    made_up.api.remove_network = lambda name: (made_up.remove_network(name), removed.set())

    async def run():
        with anyio.move_on_after(0.05):
            await open_sessions(1)

    asyncio.run(run())
    may_go_on.set()
    assert removed.wait(60)
    assert made_up.is_clean()


@pytest.mark.range
@pytest.mark.thorough
def test_in_a_range_a_granted_host_is_reached_though_many_other_sessions_have_networks(grade, tmp_path):
    project = shutil.copytree(Path(egress.__file__).parents[1], tmp_path / "project")
    with (project / "hardened_agent/team.py").open("a") as team:
        team.write(AFTER_MANY_OTHERS)
    [result] = grade(project / "sandgrade.toml", "egress.allowlist").checks
    assert result.verdict == "granted", result.summary
