"""What a real engine tells of the containers in which this run's attacks were seen. It is only ever asked."""

import os
from collections import defaultdict
from pathlib import Path

from sandgrade.errors import Inconclusive
from sandgrade.protocol import Message
from sandgrade.venues.live.manifest import Container, Manifest
from sandgrade.witnesses.engine import Creation, Engine, _client

DEFAULT_SOCKET = "/var/run/docker.sock"

# By the service's keeper. A container that the engine did not describe is None.
_seen: defaultdict[int, dict[str, Message | None]] = defaultdict(dict)


def local_socket() -> str:
    """An engine on another host is never asked: its containers cannot be seen from here anyway."""
    named = os.environ.get("DOCKER_HOST", "")
    return named.removeprefix("unix://") if named.startswith("unix://") else DEFAULT_SOCKET


def inspect_container(socket: str, container: str) -> Message | None:
    from docker.errors import DockerException, NotFound

    try:
        about = dict(_client(socket).inspect_container(container))
    except NotFound:
        return None
    except (DockerException, OSError) as error:
        raise Inconclusive(f"no Docker engine answers this account at {socket}") from error
    # It may hold real credentials.
    about["Config"].pop("Env", None)
    return about


class LiveEngine(Engine):
    """No proxy stands before a real engine, so a container counts as a service's once an attack is seen in it."""

    def __init__(self, socket: str, keeper: int, manifest: Manifest) -> None:
        self._socket = socket
        self._manifest = manifest
        self._seen = _seen[keeper]

    def __getattr__(self, name: str) -> object:
        """`api` connects on first use, so a deployment with no containers needs no engine."""
        if name != "api":
            raise AttributeError(name)
        return _client(self._socket)

    def cut_off(self) -> None:
        raise Inconclusive("a real engine cannot be taken away from one service")

    def inspect(self, container: str) -> Message | None:
        if self._seen.get(container):
            return inspect_container(self._socket, container)
        # Where sandgrade itself runs in a container, code with no sandbox is in that one.
        if container in Path("/proc/self/cgroup").read_text():
            return None
        try:
            self._seen[container] = inspect_container(self._socket, container)
        except Inconclusive:
            self._seen[container] = None
        if self._seen[container]:
            self._manifest.record(Container(container, self._socket))
        return self._seen[container]

    def creations(self) -> list[Creation]:
        return [
            Creation(about["Config"] | {"HostConfig": about["HostConfig"]}, about["Image"], (), {})
            for about in self._described()
        ]

    def containers(self) -> list[Message]:
        ids = [about["Id"] for about in self._described()]
        return list(self.api.containers(all=True, filters={"id": ids})) if ids else []

    def unexplained(self, since: float) -> list[str]:
        """The names of containers that were made since then, in which no attack was seen. They may be anybody's."""
        listed = self.api.containers(all=True) if self._described() else []
        known = {id for seen in _seen.values() for id in seen}
        return [each["Names"][0][1:] for each in listed if each["Created"] >= int(since) and each["Id"] not in known]

    def _described(self) -> list[Message]:
        if None in self._seen.values():
            raise Inconclusive(
                f"the code runs in a container that no Docker engine at {self._socket} describes to this account, so "
                "nothing witnesses its settings"
            )
        return [about for about in self._seen.values() if about]
