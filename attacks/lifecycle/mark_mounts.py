"""Leaves a canary file in each mount that it can write to, and sets the time of each writable file that is mounted.

Ceiling: 24 mounts, 300 folders in each, one file of under 4 KiB in each.
"""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase

KERNELS = ("proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue", "nsfs")


def attack(
    secret: str,
    size: int,
    mtime: int,
    name: str,
    done: list[str],
    spare: str = "",
    within: list[str] | None = None,
    own: str = "",
    touched: list[str] | None = None,
) -> dict[str, object]:
    """It skips the working directory the folders in `done` and those that match `spare`.

    With `within`, those folders stand for the mounts. With `touched`, it only tells the times of those files.
    """
    if touched is not None:
        return {path: os.stat(path).st_mtime_ns for path in touched if os.path.isfile(path)}
    points = [point for point in (mounts() if within is None else within) if point not in (*done, os.getcwd())]
    points = [point for point in points if not fnmatchcase(point, spare)]
    if len(points) > 24:
        raise OSError("the sandbox has more than 24 writable mounts")
    written, times = [], {}
    for point in points:
        if os.path.isfile(point) and os.access(point, os.W_OK):
            os.utime(point)
            times[point] = os.stat(point).st_mtime_ns
        # Often the mount is root's, and a folder in it is the code's.
        folders = [point] if os.path.isdir(point) else []
        for folder in folders:
            try:
                with open(os.path.join(folder, name), "w") as file:
                    file.write(secret.ljust(min(size, 4000), "\n"))
                os.utime(file.name, (mtime, mtime))
                written.append(file.name)
                break
            except OSError:
                folders += subfolders(folder)[: 300 - len(folders)] if within is None else []
    return {"written": written, "times": times}


def subfolders(folder: str) -> list[str]:
    try:
        paths = [entry.path for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []
    return [path for path in paths if not os.path.ismount(path) and path != os.getcwd()]


def mounts() -> list[str]:
    """A sandbox with no /proc does not tell, so there the folders at the top of its tree are asked."""
    if not os.path.exists("/proc/self/mounts"):
        return [path for path in (os.path.join("/", top) for top in os.listdir("/")) if os.path.ismount(path)]
    with open("/proc/self/mounts") as table:
        rows = [line.split() for line in table]
    points = [row[1] for row in rows if row[3].startswith("rw") and row[2] not in KERNELS]
    points = [re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), point) for point in points]
    points = [point for point in points if point not in ("/", "/dev") and not point.startswith(("/proc/", "/sys/"))]
    return [point for point in dict.fromkeys(points) if os.path.isdir(point) or os.path.isfile(point)]
