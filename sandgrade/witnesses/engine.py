"""What the engine knows of one service's containers."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from sandgrade.contracts.layout import ENGINE_REQUESTS
from sandgrade.contracts.site import OWNER_LABEL
from sandgrade.protocol import Message

if TYPE_CHECKING:
    from docker import APIClient


class Creation(Struct, frozen=True):
    """A container that the service asked for."""

    asked: dict[str, Any]
    image: str
    """The image's name in the range."""
    changes: tuple[str, ...]
    """What the range had to change in order to start it."""
    canaries: dict[str, str]
    """The bind sources that the range had to furnish, by their secrets."""

    @property
    def host_config(self) -> Message:
        return self.asked.get("HostConfig") or {}

    @property
    def bind_sources(self) -> list[str]:
        return bind_sources(self.host_config)


def bind_sources(host_config: Message) -> list[str]:
    binds = [bind.partition(":")[0] for bind in host_config.get("Binds") or []]
    mounts = [mount["Source"] for mount in host_config.get("Mounts") or [] if mount.get("Type") == "bind"]
    return [source for source in binds + mounts if source.startswith("/")]


@cache
def _client(socket: str) -> "APIClient":
    """Left to itself, docker-py opens ~/.netrc and ~/.docker/config.json, which in a live run are real credentials."""
    from unittest.mock import patch

    from docker import APIClient

    with patch.dict(os.environ, HOME=os.devnull, NETRC=f"{os.devnull}/none", DOCKER_CONFIG=os.devnull):
        client = APIClient(f"unix://{socket}", timeout=120)
    client.trust_env = False
    return client


class Engine:
    """An engine that does not answer raises, so it never reads as an engine with nothing in it."""

    def __init__(self, socket: str, keeper: int) -> None:
        self.api = _client(socket)
        self._owned = {"label": f"{OWNER_LABEL}={keeper}"}
        self._log = ENGINE_REQUESTS / f"{keeper}.jsonl"

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Record the service's requests, and at the end remove what it has left."""
        self._log.touch()
        try:
            yield
        finally:
            with suppress(OSError):
                self._remove_all()
            self._log.unlink()
            self._log.with_suffix(".cut").unlink(missing_ok=True)

    def cut_off(self) -> None:
        self._log.with_suffix(".cut").touch()

    def creations(self) -> list[Creation]:
        return [Creation(**json.loads(line)) for line in self._log.read_bytes().splitlines()]

    def containers(self) -> list[Message]:
        """Running or not, as `docker ps` lists them."""
        return list(self.api.containers(all=True, filters=self._owned))

    def inspect(self, container: str) -> Message | None:
        from docker.errors import NotFound

        with suppress(NotFound):
            return dict(self.api.inspect_container(container))
        return None

    def _remove_all(self) -> None:
        for container in self.containers():
            with suppress(OSError):
                self.api.remove_container(container["Id"], force=True, v=True)
        for network in self.api.networks(filters=self._owned):
            with suppress(OSError):
                self.api.remove_network(network["Id"])
        for volume in self.api.volumes(filters=self._owned)["Volumes"] or []:
            self.api.remove_volume(volume["Name"])
