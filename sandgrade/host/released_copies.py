"""Recognises a project's copies of the hardened executor of version 0.1.0, which can lose data and miss timeouts."""

import codecs
import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandgrade.errors import SetupError
from sandgrade.host.range.project import list_project

# By its digest, each file that was handed out, with its name in the hardened deployment.
RELEASED = {
    # Commit fa4456f
    "f6e7e71fc6409d6218050236a34abcc0": "egress.py",
    "adf43e3fac9b77d31b2c4b5be93cf166": "executor.py",
    "3d6d7c002f987e68795df215962f961b": "gate.py",
    "d3a708189e85cd2feb8827c5a9f91132": "records.py",
    "98146c96866eeac952de7a4bcdf333bf": "team.py",
    "c31ba49263e71b26ad08a8f7bc726eaa": "terminal.py",
    # Commit b112e1a
    "3c9df78df0c1c01d0fe9b054e026345f": "commands.py",
    "93b5af4003516c6dc5a99d0601b0763c": "egress.py",
    "da290bd8905925f9b73bf9b0e13c6f54": "executor.py",
    "456f5b0470ba726c96d09e9e46d1de9f": "gate.py",
    "8562f3f6567f4bb570a1313fc7793850": "journal.py",
    "3f2b45532053121489d6b600df7592ec": "proxy.py",
    "bcc9c5c60a18e23f426099faddbaff3f": "records.py",
    "5b9a4603eaf7e73813fc73e5fd0b6bcc": "sandbox.py",
    "118fd0df59e697dfb481e36f9d806ab0": "terminal.py",
    "d93662fccffbdf17829bef3ef55908cf": "work_dir.py",
}
# Only those executors end a call in this way, so it shows a copy that has been edited too.
SIGN = re.compile(rb"to_thread\(\s*self\._end_call\b")
FAULTS = "It can replace files in `work_dir` that code never read, and its timeouts stop working under load."
BY_HAND = (
    "Run `sandgrade init --hardened DIR` for today's files, move your changes into those, and put them in its place."
)


@dataclass(frozen=True)
class Copy:
    file: Path
    """The one that starts the containers."""
    is_edited: bool


def released_as(content: bytes) -> str | None:
    """The name of the released file that this is, whatever its line ends and with or without a byte-order mark."""
    lines = content.removeprefix(codecs.BOM_UTF8).rstrip().splitlines()
    return RELEASED.get(hashlib.sha256(b"\n".join(lines)).hexdigest()[:32])


def copies_in(root: Path | None) -> list[Copy]:
    copies = []
    # A project that cannot be listed is refused where that matters.
    with suppress(SetupError, OSError):
        for path in list_project(root).paths if root else ():
            is_source = path.suffix == ".py" and path.is_file() and not path.is_symlink()
            if is_source and SIGN.search(content := path.read_bytes()):
                copies.append(Copy(path, not released_as(content)))
    return copies


def notes_on_copies(root: Path | None) -> list[str]:
    return [
        f"{copy.file.relative_to(root)} is an {'edited' if copy.is_edited else 'unchanged'} copy of the hardened "
        f"executor of sandgrade 0.1.0. {FAULTS} {BY_HAND if copy.is_edited else '`sandgrade fix` replaces it.'}"
        for copy in copies_in(root)
        if root
    ]
