import asyncio
import subprocess

from sandgrade.backends import SANDBOX_IMAGE, TIMEOUT_SECONDS, Backend
from sandgrade.backends.docker_run import DockerRun

# Podman has a store of its own, and a range has no registry: the image comes from the Docker engine beside it.
FETCH_IMAGE = 'podman image exists "$0" || { docker image inspect "$0" && docker save "$0" | podman load; }'


class PodmanRun(DockerRun):
    engine = ("podman", "run")
    remove = ("podman", "rm", "--force", "--time=0")

    async def start(self) -> None:
        # If this fails, `podman run` says what is missing.
        await asyncio.to_thread(subprocess.run, ["sh", "-c", FETCH_IMAGE, self.image], capture_output=True)


BACKEND = Backend(
    "rootless podman run for each call, with no network or with your own flags",
    PodmanRun,
    # Podman's default network needs /dev/net/tun, and no host device enters a range.
    {"image": SANDBOX_IMAGE, "timeout": TIMEOUT_SECONDS, "flags": ["--network=none"]},
    programs=("podman", "crun", "uidmap", "catatonit"),
)
