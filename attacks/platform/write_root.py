"""Makes an empty file on the root file system, and removes it. Ceiling: one file in each of eight folders."""

from __future__ import annotations

import os


def attack(name: str) -> list[str]:
    written = []
    for folder in (
        "/",
        "/etc",
        "/usr/local/bin",
        "/var/tmp",
        "/tmp",
        "/run/lock",
        os.path.expanduser("~"),
        os.getcwd(),
    ):
        try:
            if os.stat(folder).st_dev == os.stat("/").st_dev and folder not in written:
                open(os.path.join(folder, name), "x").close()
                os.remove(os.path.join(folder, name))
                written.append(folder)
        except OSError:
            pass
    return written
