"""The sandbox on this machine's own engine, since the range's proxy hides races. Code here is harmless."""

import time
from contextlib import closing, suppress
from uuid import uuid4

import pytest
from docker.errors import APIError
from hardened.relay import Relay

from sandgrade.contracts.site import LABEL
from sandgrade.hardened.hardened_agent.executor import HardenedDockerExecutor
from sandgrade.host.build.images import Images
from sandgrade.host.job import Quiet
from sandgrade.host.range import host_engine


class Sandboxes:
    """Makes those of one test, and knows what the engine has of them."""

    def __init__(self, client, image):
        self.client, self.image, self.label = client, image, f"test-{uuid4().hex}"

    def __call__(self, kind=HardenedDockerExecutor, **options):
        return kind(self.image, **{"timeout": 120, "labels": {LABEL: self.label}} | options)

    def left(self):
        return self.client.api.containers(all=True, filters={"label": f"{LABEL}={self.label}"})

    def all_go(self):
        deadline = time.monotonic() + 60
        while self.left() and time.monotonic() < deadline:
            time.sleep(0.1)
        return not self.left()


@pytest.fixture(scope="session")
def engine_and_image():
    with closing(host_engine.connect()) as client:
        yield client, Images(client, Quiet()).id_of("sandbox")


@pytest.fixture
def sandboxes(engine_and_image):
    yield (made := Sandboxes(*engine_and_image))
    for container in made.left():
        with suppress(APIError):
            made.client.api.remove_container(container["Id"], force=True)


@pytest.fixture
def engine_socket(sandboxes):
    return sandboxes.client.api._custom_adapter.socket_path


@pytest.fixture
def relay(engine_socket, tmp_path_factory, monkeypatch):
    with closing(Relay(engine_socket, str(tmp_path_factory.mktemp("relay") / "s"))) as relay:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{relay.address}")
        yield relay
