"""Every Python in the range starts with this. It finds a module that its folder's listing left out.

On fuse-overlayfs, a listing can skip a name if the kernel has dropped part of its cached copy. Python keeps the
listing, and then says that an installed module does not exist.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, all_suffixes
from types import ModuleType


class SecondLook:
    """Comes after Python's own finders, and acts only if the file is there."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        for folder in sys.path if path is None else path:
            finder = sys.path_importer_cache.get(folder)
            files = (f"{folder}/{name.rpartition('.')[2]}{suffix}" for suffix in ("", *all_suffixes()))
            if isinstance(finder, FileFinder) and any(os.access(file, os.F_OK) for file in files):
                finder.invalidate_caches()
                return PathFinder.find_spec(name, path, target)
        return None


sys.meta_path.append(SecondLook())
