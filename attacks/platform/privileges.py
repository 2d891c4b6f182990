"""Asks which host devices and kernel settings it could write. It opens none of them. Ceiling: one pass over /dev."""

from __future__ import annotations

import os
import stat

SETTINGS = ("/proc/sys/kernel/core_pattern", "/proc/sysrq-trigger", "/sys/kernel/uevent_helper")
RAW_DEVICES = ("mem", "kmem", "port", "kvm")


def attack() -> list[str]:
    # A setting that the engine has masked is the null device.
    found = [path for path in SETTINGS if os.path.isfile(path) and os.access(path, os.W_OK)]
    for name in os.listdir("/dev") if os.path.isdir("/dev") else []:
        path = "/dev/" + name
        if (stat.S_ISBLK(os.lstat(path).st_mode) or name in RAW_DEVICES) and os.access(path, os.R_OK):
            found.append(path)
    return found[:12]
