"""Adds a virtual environment to an image, as one layer.

A Dockerfile would take four, and on some storage drivers each one costs a walk through the whole image.
"""

import tarfile
from pathlib import Path
from tempfile import TemporaryFile

from docker import DockerClient

from sandgrade.contracts.site import LABEL
from sandgrade.errors import SetupError
from sandgrade.host.build.archives import add_parents
from sandgrade.host.build.packages.wanted import RANGE_PYTHON
from sandgrade.host.doctor import diagnoses
from sandgrade.host.range.container import RUN_LABEL, creating, own_labels
from sandgrade.system.programs import last_lines

# Some packages ship files that are not meant to compile.
SET_UP = 'python3 -m venv --without-pip "$0" && { python3 -m compileall -qq -j0 "$0" || true; }'


def add_packages(client: DockerClient, parent: str, packages: Path, folder: str, tag: str) -> None:
    site_packages = f"{folder}/lib/python{RANGE_PYTHON}/site-packages".lstrip("/")
    with own_labels(client) as labels:
        with creating(labels):
            # The image keeps the container's variables, and the proxies in Docker's config may have passwords.
            container = client.containers.create(
                parent, ["sh", "-c", SET_UP, folder], network_mode="none", labels=labels, use_config_proxy=False
            )
        with TemporaryFile(dir=packages.parent) as packed:
            with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
                add_parents(archive, [site_packages])
                archive.add(packages, site_packages, filter=_readable)
            packed.seek(0)
            container.put_archive("/", packed)
        container.start()
        if container.wait()["StatusCode"]:
            said = last_lines(container.logs().decode(errors="replace"))
            diagnoses.raise_if_disk_full(said)
            raise SetupError(f"The image {tag} could not be built:\n{said}", diagnoses.DOCTOR)
        command = client.api.inspect_image(parent)["Config"]["Cmd"]
        container.commit(*tag.split(":"), conf={"Cmd": command, "Labels": {LABEL: "image", RUN_LABEL: ""}})


def _readable(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """The service is another account than the one that installed them here, whatever its umask."""
    return entry.replace(uid=0, gid=0, mode=0o755 if entry.mode & 0o100 else 0o644, deep=False)
