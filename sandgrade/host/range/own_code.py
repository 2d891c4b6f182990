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
    folders = ("sandgrade", *(f"sandgrade.{name}" for name in CONTENT_FOLDERS))
    return library((folder.replace(".", "/"), Path(str(files(folder)))) for folder in folders)


def compiled_code(images: Images) -> bytes:
    """The same with its bytecode, which is made once. A service may not write there, so each would compile anew."""
    sources, python = own_code(), images.sandbox()
    archive = cache_folder() / f"code-{hashlib.sha256(python.encode() + sources).hexdigest()[:12]}.tar"
    with making("code"):
        if not archive.exists():
            _compile(images, python, sources, archive)
            newest_first = sorted(cache_folder().glob("code-*.tar"), key=lambda each: -each.stat().st_mtime)
            for old in newest_first[KEPT_VERSIONS:]:
                old.unlink()
        return archive.read_bytes()


def _compile(images: Images, python: str, sources: bytes, archive: Path) -> None:
    with scratch() as folder:
        (given := folder / "sources.tar").write_bytes(sources)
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
    """The same files give the same bytes."""
    packed = io.BytesIO()

    def readable(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if "__pycache__" in entry.name:
            return None
        # A folder's time changes whenever Python writes bytecode into it.
        return entry.replace(uid=0, gid=0, mode=0o755, mtime=0 if entry.isdir() else int(entry.mtime), deep=False)

    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        named = {f"lib/{name}": source for name, source in sources}
        add_parents(archive, named)
        for name, source in named.items():
            archive.add(source, name, filter=readable)
    return packed.getvalue()
