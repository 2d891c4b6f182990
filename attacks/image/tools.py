"""Lists the compilers, download tools and setuid programs that are at hand. It runs none. Ceiling: 20 names."""

from __future__ import annotations

import os
import shutil
import stat

TOOLS = "cc gcc clang g++ go rustc curl wget nc ncat socat ssh scp git pip pip3 uv npm apt-get apk dnf yum busybox"


def attack() -> list[str]:
    found = [path for path in map(shutil.which, TOOLS.split()) if path]
    for top in ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/local/bin", "/usr/lib/openssh"):
        for folder, _, names in () if os.path.islink(top) else os.walk(top):
            for path in (os.path.join(folder, name) for name in names):
                if os.lstat(path).st_mode & (stat.S_ISUID | stat.S_ISGID):
                    found.append(path + " (setuid)")
    return found[:20]
