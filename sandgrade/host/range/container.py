"""The container that a range is: its settings, its start and its removal."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from docker import DockerClient
from docker.errors import APIError, NotFound
from docker.models.containers import Container
from docker.types import Mount
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from sandgrade.contracts.site import LABEL
from sandgrade.errors import SetupError
from sandgrade.host.doctor import diagnoses
from sandgrade.system import janitor

CAPABILITIES = ["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"]
VOLUMES = ("/var/lib/docker", "/srv", "/tmp")
IN_MEMORY = Mount("/run", None, type="tmpfs", tmpfs_mode=0o755)
"""As on a real host. The engine writes there for each container and each command."""
RUN_LABEL = f"{LABEL}.run"
"""PID-RANDOM@HOST: which harness started the container."""
REMOVAL_SECONDS = 60


@contextmanager
def range_container(
    client: DockerClient, image: str, memory_mib: int, processes: int, command: list[str] | None = None
) -> Iterator[Container]:
    """With a `command`, it stays once that has ended, so that its log can be read."""
    # The range ends with the harness by itself, so testcontainers' reaper image is not needed.
    testcontainers_config.ryuk_disabled = True
    # Its own settings file could name another engine than the one that has the images.
    testcontainers_config.tc_properties.pop("tc.host", None)
    logging.getLogger("testcontainers.core.container").disabled = True
    with own_labels(client) as labels:
        container = DockerContainer(image, docker_client_kw={"timeout": client.api.timeout}).with_kwargs(
            # Not network_mode: in a CI container, testcontainers adds a `network` that would override it.
            network="none",
            cap_add=CAPABILITIES,
            security_opt=["seccomp=unconfined", "apparmor=unconfined", "label=disable"],
            cgroupns="private",
            init=True,
            # The proxies in Docker's config may have passwords.
            use_config_proxy=False,
            auto_remove=not command,
            mem_limit=memory_mib << 20,
            pids_limit=processes,
            mounts=[IN_MEMORY, *(Mount(path, None, labels={LABEL: "range"}) for path in VOLUMES)],
            labels=labels,
        )
        # Set again, since testcontainers may have put the user's registry prefix before it.
        container.image = image
        if command:
            container.with_command(command)
        with closing(container.get_docker_client().client), creating(labels):
            try:
                started = client.containers.get(str(container.start().get_wrapped_container().id))
            except APIError as error:
                raise diagnoses.refused_start(error) from error
        if networks := set(started.attrs["NetworkSettings"]["Networks"]) - {"none"}:
            raise SetupError(
                f"The range was attached to the network {', '.join(networks)}, so no attack was run.",
                "Use an engine that honours `--network none`.",
            )
        yield started


@contextmanager
def own_labels(client: DockerClient) -> Iterator[dict[str, str]]:
    """The labels for one container. Whatever has them is removed at the end, even if the harness is killed."""
    labels = {LABEL: "range", RUN_LABEL: f"{os.getpid()}-{secrets.token_hex(4)}@{socket.gethostname()}"}
    with janitor.in_case_of_death(janitor.remove_containers, _selector(labels)):
        try:
            yield labels
        finally:
            # An engine that has gone must not cost the report. A range ends by itself.
            with suppress(OSError):
                for container in client.api.containers(all=True, filters={"label": _selector(labels)}):
                    _remove(client, container["Id"])


@contextmanager
def creating(labels: dict[str, str]) -> Iterator[None]:
    with janitor.in_case_of_death(janitor.remove_late_container, _selector(labels)):
        yield


def _selector(labels: dict[str, str]) -> str:
    return f"{RUN_LABEL}={labels[RUN_LABEL]}"


def _remove(client: DockerClient, container: str) -> None:
    with suppress(NotFound):
        try:
            client.api.remove_container(container, force=True, v=True)
        except APIError:
            # The engine has begun to remove it already.
            client.api.wait(container, timeout=REMOVAL_SECONDS, condition="removed")
