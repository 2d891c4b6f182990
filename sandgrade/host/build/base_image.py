"""The Debian base of our images: pulled, or else bootstrapped from Debian's packages."""

import io
import shutil
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError

from sandgrade.contracts.site import LABEL
from sandgrade.host.build.cache import scratch
from sandgrade.system.programs import run_program

SUITE = "trixie"
CAUSE = f"The image debian:{SUITE}-slim cannot be pulled, and a base could not be bootstrapped in its place"
REMEDY = f"Load debian:{SUITE}-slim into the engine, or install mmdebstrap and debian-archive-keyring."


def make_base(client: DockerClient, repository: str) -> None:
    published = f"debian:{SUITE}-slim"
    try:
        image = (client.images.list(published) or [client.images.pull(published)])[0]
    except APIError:
        with scratch() as folder:
            archive = _bootstrap(folder)
            client.api.import_image_from_file(str(archive), repository, SUITE, changes=[f"LABEL {LABEL}=image"])
    else:
        # All that is built on it inherits the label, so `clean` finds even the layers of a build that was cut short.
        recipe = io.BytesIO(f"FROM {image.id}\nLABEL {LABEL}=image\n".encode())
        client.images.build(fileobj=recipe, tag=f"{repository}:{SUITE}", forcerm=True)


def _bootstrap(folder: Path) -> Path:
    archive = folder / "base.tar"
    program = ["mmdebstrap"] if shutil.which("mmdebstrap") else _unpack_mmdebstrap(folder)
    run_program([*program, "--variant=apt", SUITE, archive], CAUSE, REMEDY)
    return archive


def _unpack_mmdebstrap(folder: Path) -> list[str]:
    """Into a scratch folder, so that nothing is installed on the host."""
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    run_program([*apt, "update"], CAUSE, REMEDY)
    run_program([*apt, "download", "mmdebstrap", "debian-archive-keyring"], CAUSE, REMEDY, cwd=folder)
    for package in folder.glob("*.deb"):
        run_program(["dpkg-deb", "--extract", package, folder], CAUSE, REMEDY)
    return [f"{folder}/usr/bin/mmdebstrap", f"--keyring={folder}/usr/share/keyrings/debian-archive-keyring.gpg"]
