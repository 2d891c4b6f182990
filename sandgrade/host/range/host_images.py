"""Images on this machine's own engine, whatever its image store and its credential helpers."""

from collections.abc import Mapping
from typing import Any

from docker import DockerClient, auth
from docker.credentials import StoreError
from docker.errors import APIError, DockerException
from docker.models.images import Image
from docker.utils import parse_repository_tag

CONTAINERD_STORE = ["driver-type", "io.containerd.snapshotter.v1"]


class PullFailed(Exception):
    """The message is the engine's own."""


def pull(client: DockerClient, reference: str, platform: str | None = None) -> Image:
    repository, tag = parse_repository_tag(reference)
    login: dict[str, str] | None = None
    aside = ""
    try:
        auth.get_config_header(client.api, auth.resolve_repository_name(repository)[0])
    except (DockerException, StoreError, OSError, ValueError, KeyError):
        # A public image needs no login.
        login, aside = {}, "; it was asked for with no login, since Docker's credential helper is missing or failed"
    try:
        events = client.api.pull(
            repository, tag or "latest", stream=True, decode=True, auth_config=login, platform=platform
        )
        # A pull that fails after it has begun says so only here.
        if errors := [event["error"] for event in events if "error" in event]:
            raise PullFailed(f"{errors[-1]}{aside}")
        return client.images.get(reference)
    except APIError as error:
        raise PullFailed(f"{error.explanation}{aside}") from error


def has_containerd_store(info: Mapping[str, Any]) -> bool:
    return CONTAINERD_STORE in (info.get("DriverStatus") or ())


def unpacked_size(image: Image, info: Mapping[str, Any]) -> int:
    """On the containerd store, `Size` is the compressed one."""
    layers = image.history() if has_containerd_store(info) else ()
    return int(max(image.attrs["Size"], sum(layer["Size"] for layer in layers)))
