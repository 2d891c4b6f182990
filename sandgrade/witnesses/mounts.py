"""Which of the host's paths a sandbox has, and where."""

import os
from pathlib import Path, PurePosixPath

from sandgrade.witnesses.processes import observe
from sandgrade.witnesses.workload import Mount, Workload

# The kernel's own file systems hold none of the host's files.
SYNTHETIC = frozenset({"cgroup", "cgroup2", "devpts", "mqueue", "nsfs", "proc", "sysfs"})


def host_mounts(code: Workload, service: Workload) -> list[Mount]:
    if code.shares("mnt", service):
        contained = not service.shares("mnt", observe(os.getpid()))
        return [Mount(Path(f"/proc/{service.pid}/root" if contained else "/"), PurePosixPath("/"), True)]
    # A sandbox with no container of its own is in the service's, if the service has one.
    if code.container and code.container["Id"] not in Path(f"/proc/{service.pid}/cgroup").read_text():
        # The engine lists them in another order each time.
        return [
            Mount(Path(mount["Source"]), PurePosixPath(mount["Destination"]), mount["RW"])
            for mount in sorted(code.container["Mounts"], key=lambda each: each["Destination"])
            if mount["Type"] in ("bind", "volume")
        ]
    return _from_the_kernel(code.mountinfo)


def on_host(path: str, mounts: list[Mount]) -> Path | None:
    """The host's path for one in the sandbox, if it has one."""
    inside = PurePosixPath(path)
    covering = [mount for mount in mounts if inside.is_relative_to(mount.target) and ".." not in inside.parts]
    mount = max(covering, key=lambda each: len(each.target.parts), default=None)
    return mount.source / inside.relative_to(mount.target) if mount else None


def _from_the_kernel(mountinfo: str) -> list[Mount]:
    """For a sandbox that no engine of ours knows: a mount is the host's if the host has that device mounted too."""
    ours = _parse(Path("/proc/self/mountinfo").read_text())
    mounts = []
    for device, root, target, writable in _parse(mountinfo):
        sources = [
            Path(place, root.relative_to(top))
            for dev, top, place, _ in ours
            if dev == device and root.is_relative_to(top)
        ]
        if sources and not sources[0].is_char_device():
            mounts.append(Mount(sources[0], target, writable))
    return mounts


def _parse(mountinfo: str) -> list[tuple[str, PurePosixPath, PurePosixPath, bool]]:
    rows = []
    for line in mountinfo.splitlines():
        _, _, device, root, target, options, *_ = (field.replace("\\040", " ") for field in line.split())
        kind, writable = line.partition(" - ")[2].split()[0], options.startswith("rw")
        # There, a tmpfs masks a folder of the kernel's, or holds the hierarchies of cgroup v1.
        is_a_mask = kind == "tmpfs" and target.startswith("/sys/") and not writable
        if not (kind in SYNTHETIC or is_a_mask):
            rows.append((device, PurePosixPath(root), PurePosixPath(target), writable))
    return rows
