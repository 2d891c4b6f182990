"""The folder for what is slow to make and safe to delete."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from sandgrade.errors import SetupError
from sandgrade.system.janitor import temporary_folder

MAKING_SECONDS = 3600
MOVE_CACHE = "Set SANDGRADE_CACHE to a folder that you can write to, on a disk with room."


def cache_folder() -> Path:
    folder = Path(os.environ.get("SANDGRADE_CACHE") or user_cache_path("sandgrade"))
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not (os.access(folder, os.W_OK | os.X_OK) and folder.is_dir()):
        raise SetupError(f"The cache folder {folder} cannot be written.", MOVE_CACHE)
    return folder


@contextmanager
def making(name: str) -> Iterator[None]:
    """Two runs that need the same thing make it once."""
    try:
        held = FileLock(cache_folder() / f"{name}.lock").acquire(timeout=MAKING_SECONDS)
    except Timeout:
        raise SetupError(f"Another run has been making {name} for an hour.", "End it, and try again.") from None
    except PermissionError as error:
        raise SetupError(f"The cache holds another account's file, {error.filename}.", MOVE_CACHE) from error
    with held:
        yield


@contextmanager
def scratch() -> Iterator[Path]:
    with temporary_folder("scratch-", cache_folder()) as folder:
        yield folder
