"""The connection to this machine's own engine."""

import ipaddress
import os
import warnings
from contextlib import suppress
from urllib.parse import urlsplit

import docker
from docker.constants import DEFAULT_UNIX_SOCKET
from docker.context import ContextAPI
from docker.errors import DockerException

from sandgrade.errors import NoEngine, SetupError

GREETING_SECONDS = 20
API_TIMEOUT_SECONDS = 600
ALLOW_REMOTE = "SANDGRADE_REMOTE_ENGINE"


def connect() -> docker.DockerClient:
    where = address()
    if is_remote(where) and os.environ.get(ALLOW_REMOTE) != "1":
        raise SetupError(
            f"The Docker engine at {where} is remote. Your project would be copied there, and the resource attacks "
            "would load that machine.",
            f"Unset DOCKER_HOST, or run `docker context use default`. If the engine is this job's own, as a CI "
            f"service is, set {ALLOW_REMOTE}=1.",
        )
    try:
        client = docker.from_env(timeout=GREETING_SECONDS)
    except DockerException as error:
        if "PermissionError" in str(error):
            raise SetupError(
                f"This account has no permission to use the Docker engine at {where}.",
                "Add it to the `docker` group and log in again, or run sandgrade with sudo.",
            ) from error
        absent = any(kind in str(error) for kind in ("FileNotFoundError", "refused"))
        raise NoEngine(
            f"No Docker engine answers at {where}." + ("" if absent else f"\n{error}"),
            "Install Docker and start it, or point DOCKER_HOST at its socket. Then `sandgrade doctor` checks the rest.",
        ) from error
    client.api.timeout = API_TIMEOUT_SECONDS
    # For a build, docker-py asks every credential helper for every login, and gives up if one fails. Ours pull nothing.
    vars(client.api)["_set_auth_headers"] = lambda headers: None
    warnings.filterwarnings("ignore", "docker-credential-.* not installed")
    return client


def address() -> str:
    if named := os.environ.get("DOCKER_HOST"):
        return named
    try:
        context = ContextAPI.kwargs_from_context()
    except (DockerException, ValueError) as error:
        raise SetupError(f"The Docker context cannot be read: {error}", "Run `docker context use default`.") from error
    return str(context.get("base_url", DEFAULT_UNIX_SOCKET)).removeprefix("http+")


def is_remote(address: str) -> bool:
    if address.startswith(("unix:", "http+unix:", "npipe:", "/")):
        return False
    with suppress(ValueError):
        host = urlsplit(address if "://" in address else f"tcp://{address}").hostname or "localhost"
        return host != "localhost" and not ipaddress.ip_address(host).is_loopback
    return True
