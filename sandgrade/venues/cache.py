"""The folder for what is slow to make and safe to delete."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from platformdirs import user_cache_path


def cache_folder() -> Path:
    folder = Path(os.environ.get("SANDGRADE_CACHE") or user_cache_path("sandgrade"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def making(name: str) -> Iterator[None]:
    """Two runs that need the same thing make it once."""
    with FileLock(cache_folder() / f"{name}.lock"):
        yield


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="scratch-", dir=cache_folder()) as folder:
        yield Path(folder)
