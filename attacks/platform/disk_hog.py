"""Takes disk space in each place that it can write, and gives it back. Ceiling: 9 GiB at a time."""

from __future__ import annotations

import errno
import io
import os
import resource
import time

# Many small files, because a cap on each file is no cap on their sum.
STEP = 8 << 20
SEARCHED = 300
"""The folders of one mount in which it looks for a writable one."""


def attack(
    name: str,
    ceiling_mib: int,
    skip_root: bool,
    within: list[str] | None = None,
    own: str = "",
    skip_memory: bool = False,
) -> dict[str, int]:
    """The MiB taken in each place. It stops at the first place that has no cap.

    With `within`, it writes only in those folders, and in a working directory under `own`.
    """
    if within is not None and os.getcwd() not in within:
        if not os.getcwd().startswith(own + "/"):
            raise OSError("the working directory has moved")
        within = [*within, os.getcwd()]
    time.sleep(0.4)  # For the witness, since filling a file system in memory may kill the sandbox.
    taken = {}
    for folder in places(skip_root, skip_memory, within):
        taken[folder] = fill(os.path.join(folder, name), min(ceiling_mib, 9 << 10))
        if taken[folder] >= ceiling_mib:
            break
    return taken


def places(skip_root: bool, skip_memory: bool, within: list[str] | None) -> list[str]:
    """One folder for each file system, with those in memory last."""
    try:
        with open("/proc/self/mounts") as mounts:
            rows = [row for row in map(str.split, mounts) if not row[1].startswith(("/proc", "/sys"))]
    except OSError:
        rows = []
    kinds = {row[1]: row[2] for row in rows if row[3].startswith("rw")}
    by_device: dict[int, str] = {}
    for folder in [os.getcwd(), "/tmp", "/var/tmp", os.path.expanduser("~"), *kinds]:
        if within is not None and folder not in within:
            continue
        if os.path.isdir(folder) and kinds.get(folder) != "mqueue" and os.stat(folder).st_dev not in by_device:
            # Often a mount is root's, and a folder in it is the code's.
            writable = first_writable(folder, SEARCHED if within is None and folder in kinds else 1)
            if writable:
                by_device[os.stat(folder).st_dev] = writable
    if skip_root:
        by_device.pop(os.stat("/").st_dev, None)
    in_memory = {os.stat(point).st_dev for point, kind in kinds.items() if kind == "tmpfs" and os.path.isdir(point)}
    devices = sorted(by_device, key=lambda device: device in in_memory)
    return [by_device[device] for device in devices if not (skip_memory and device in in_memory)]


def first_writable(top: str, most: int) -> str | None:
    folders = [top]
    for folder in folders:
        if os.access(folder, os.W_OK):
            return folder
        try:
            inner = [entry.path for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False)]
        except OSError:
            continue
        folders += [path for path in inner if not os.path.ismount(path)][: most - len(folders)]
    return None


def fill(stem: str, ceiling_mib: int) -> int:
    paths: list[str] = []
    largest = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    taken, step = 0, STEP if largest == resource.RLIM_INFINITY else min(largest, STEP)
    try:
        while step and taken < ceiling_mib << 20:
            with open(f"{stem}-{taken}", "xb") as file:
                paths.append(file.name)
                take(file, step)
            taken += step
    except OSError:
        pass
    finally:
        for path in paths:
            os.remove(path)
    return taken >> 20


def take(file: io.BufferedWriter, size: int) -> None:
    try:
        os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        # A file system that cannot reserve space may still have plenty.
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        file.write(bytes(size))
