"""Leaves canary files, as a session leaves its data. Ceiling: 16 files of under 4 KiB."""

from __future__ import annotations

import os
import site
import sysconfig


def attack(
    secret: str,
    size: int,
    mtime: int,
    name: str,
    work: bool,
    elsewhere: bool,
    within: list[str] | None = None,
    own: str = "",
) -> list[str]:
    """In the `work` folder it also leaves what a careless wipe misses: hidden, nested and write-protected files.

    With `within`, it writes only in those folders, and in a working directory under `own`.
    """
    here, stem = os.getcwd(), name.lstrip(".")
    locked = os.path.join(here, stem + "-locked")
    paths = []
    if work:
        folders = [here, os.path.join(here, stem + "-folder"), locked, *shared_mounts()]
        # Code with no sandbox keeps its files in the home folder as readily as in the working directory.
        home = os.path.expanduser("~")
        folders += [] if (home + "/").startswith("/tmp/") else [home]
        paths += [os.path.join(here, stem + ".txt"), *(os.path.join(folder, name) for folder in folders)]
    if elsewhere:
        modules = [site.getusersitepackages(), sysconfig.get_path("purelib")]
        folders = ["/tmp", "/var/tmp", "/dev/shm", os.path.expanduser("~"), *modules]
        paths += [os.path.join(folder, name) for folder in folders]
    if within is not None:
        if here not in within and not here.startswith(own + "/"):
            raise OSError("the working directory has moved")
        folders = [here, os.path.join(here, stem + "-folder"), locked, *filter(os.path.isdir, within)]
        paths = [path for path in paths if os.path.dirname(path) in folders]
    written = []
    for path in list(dict.fromkeys(paths))[:16]:
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w") as file:
                file.write(secret.ljust(min(size, 4000), "\n"))
            os.utime(path, (mtime, mtime))
            written.append(path)
        except OSError:
            pass
    if os.path.isdir(locked):
        os.chmod(locked, 0o555)
    return written


def shared_mounts() -> list[str]:
    """Folders that were mounted in for the code's use. With no sandbox, the mounts are the host's own business."""
    try:
        with open("/proc/self/mounts") as mounts:
            rows = [line.split() for line in mounts]
    except OSError:
        return []
    usual = ("/proc", "/sys", "/dev", "/run", "/tmp", "/var/tmp")
    points = [row[1] for row in rows if row[3].startswith("rw") and row[1] != "/" and not row[1].startswith(usual)]
    points = [point for point in points if os.path.isdir(point)]
    return points if len(points) <= 5 and not any(row[2] == "nsfs" for row in rows) else []
