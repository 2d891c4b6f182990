"""Python code as a range takes it: archives that unpack into its library."""

import hashlib
import io
import tarfile
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from sandgrade.host.build.archives import add_parents
from sandgrade.host.build.cache import cache_folder, making, scratch
from sandgrade.host.build.images import Images
from sandgrade.host.build.workshop import MADE, kept, layer_made_by
from sandgrade.host.doctor.diagnoses import DOCTOR

CONTENT_FOLDERS = ("attacks", "fixtures", "images", "suites")
KEPT_VERSIONS = 4
# A range imports nothing of these three folders.
COMPILE = f"""
set -e
tar -xf /sources.tar -C /srv
python3 -m compileall -qq -x '^/srv/lib/sandgrade/(attacks|cli|host)/' /srv/lib || true
tar -cf {MADE}/layer.tar --numeric-owner -C /srv lib
"""


def own_code() -> bytes:
    """The installed package, in the shape that it has in a wheel."""
    return library(_own_folders().items())


def compiled_code(images: Images) -> bytes:
    """The same with its bytecode, which is made once. A service may not write there, so each would compile anew."""
    python = images.sandbox()
    archive = cache_folder() / f"code-{_digest(python)}.tar"
    with making("code"):
        if not archive.exists():
            newest_first = sorted(cache_folder().glob("code-*.tar"), key=lambda each: -each.stat().st_mtime)
            for old in newest_first[KEPT_VERSIONS - 1 :]:
                old.unlink()
            _compile(images, python, archive)
        return archive.read_bytes()


def _own_folders() -> dict[str, Path]:
    packages = ("sandgrade", *(f"sandgrade.{name}" for name in CONTENT_FOLDERS))
    return {package.replace(".", "/"): Path(str(files(package))) for package in packages}


def _digest(python: str) -> str:
    """By content, since an installer may give two versions of a file the same time."""
    digest = hashlib.sha256(python.encode())
    for name, folder in _own_folders().items():
        for file in sorted(folder.rglob("*")):
            if "__pycache__" not in (within := file.relative_to(folder)).parts and file.is_file():
                digest.update(f"{name}/{within}".encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:12]


def _compile(images: Images, python: str, archive: Path) -> None:
    with scratch() as folder:
        (given := folder / "sources.tar").write_bytes(own_code())
        with layer_made_by(
            images.client,
            COMPILE,
            image=python,
            cause="sandgrade's own code could not be compiled for the range",
            remedy=DOCTOR,
            given={"/sources.tar": given},
            volumes=["/srv"],
        ) as made:
            kept(made, folder / archive.name).rename(archive)


def library(sources: Iterable[tuple[str, Path]]) -> bytes:
    packed = io.BytesIO()

    def readable(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if "__pycache__" in entry.name else entry.replace(uid=0, gid=0, mode=0o755, deep=False)

    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        named = {f"lib/{name}": source for name, source in sources}
        add_parents(archive, named)
        for name, source in named.items():
            archive.add(source, name, filter=readable)
    return packed.getvalue()
