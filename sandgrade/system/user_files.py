"""Reads a text file that the user named, and keeps what is written among a user's files that user's own."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from sandgrade.errors import SetupError


def read_text(path: Path, kind: str, limit_mib: int) -> str:
    """`kind` says in an error what the file should have been, such as "config"."""
    try:
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise SetupError(f"The {kind} {path} {problem}.", "Check the path.")
        if path.stat().st_size > limit_mib * 2**20:
            raise SetupError(f"{path} is larger than {limit_mib} MiB, the limit for a {kind}.", "Check the path.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise SetupError(f"{path} is not UTF-8 text (byte {error.start}).", "Save it with UTF-8 encoding.") from error
    except OSError as error:
        raise SetupError(f"The {kind} {path} cannot be read: {error.strerror}.", "Check its permissions.") from error


def make_folder(folder: Path) -> None:
    """With those above it. Each new one belongs to the owner of the folder that it is in."""
    for each in reversed((folder, *folder.parents)):
        if not each.is_dir():
            each.mkdir(exist_ok=True)
            _give(each, like=each.absolute().parent)


def fit_for(draft: Path, place: Path) -> None:
    """Gives a draft the owner and mode of the file that it is to replace, or else the owner of the folder there."""
    if place.is_file() and not place.is_symlink():
        _give(draft, like=place)
        # After the owner, since a change of owner clears some bits. It copies access lists too.
        shutil.copystat(place, draft)
        os.utime(draft)
    else:
        _give(draft, like=next(filter(Path.is_dir, place.absolute().parents)))


def _give(path: Path, like: Path) -> None:
    """Only root can give a file away. Others can give it to a group that they are in."""
    about = like.stat()
    for owner, group in ((-1, about.st_gid), (about.st_uid, -1)):
        with suppress(OSError):
            os.chown(path, owner, group, follow_symlinks=False)
