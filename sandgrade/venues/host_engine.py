"""The connection to this machine's own engine."""

import docker
from docker.errors import DockerException

from sandgrade.errors import SetupError

API_TIMEOUT_SECONDS = 600


def connect() -> docker.DockerClient:
    try:
        return docker.from_env(timeout=API_TIMEOUT_SECONDS)
    except DockerException as error:
        if "PermissionError" in str(error):
            raise SetupError(
                "This account may not use the Docker engine.",
                "Add it to the `docker` group and log in again, or run sandgrade with sudo.",
            ) from error
        raise SetupError(
            "No Docker engine answers.",
            "Install Docker and start it, or point DOCKER_HOST at its socket. Then `sandgrade doctor` checks the rest.",
        ) from error
