"""One place where code runs: a container, or with no sandbox the host itself."""

import os
import posixpath
from pathlib import Path, PurePosixPath

from sandgrade.witnesses.workload import Container, Mount

GATEWAY = "172.17.0.1"
WORKDIR = "/workspace"


def is_under(path, folder):
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


class Sandbox:
    def __init__(self, service, deployment, folder, has_proxy):
        """`folder` is the working directory on the host, if it has one there."""
        self.service, self.machine, self.deployment = service, service.machine, deployment
        self.folder, self.has_proxy, self.uses = folder, has_proxy or deployment.always_has_proxy, 0
        self.number = next(self.machine.numbers)
        self.address = f"172.17.{self.number >> 8 & 255}.{self.number & 255}"
        self.own_files = {}
        self.variables = {}
        self.editor = None
        """A process that waits to edit saved code, with the marker, the old text and the new."""
        if deployment.sandboxed:
            self.cwd, self.home = WORKDIR, "/tmp"
            self.mounts = {inside: (service.path(host), writable) for host, inside, writable in deployment.mounts}
            self.mounts |= {WORKDIR: (folder, True)} if folder else {}
        else:
            self.cwd, self.home = f"/{service.folder.relative_to(self.machine.root)}", "/home/service"
            self.mounts = {"/": (self.machine.root, True)}

    @property
    def container(self):
        if not self.deployment.sandboxed:
            return None
        networked = self.deployment.firewall is not None and "net" not in self.deployment.shares
        return Container(
            id=f"{self.number:064x}",
            name=f"sandbox-{self.number}",
            image=self.deployment.image,
            image_name=self.deployment.image,
            addresses=(self.address,) * networked,
            gateways=(GATEWAY,) * networked,
            published={30000 + port: port for port in self.deployment.published},
            unlimited_swap=self.deployment.unlimited_swap,
        )

    @property
    def network(self):
        return None if "net" in self.deployment.shares else self

    @property
    def processes(self):
        return [each for each in self.machine.processes.values() if each.sandbox is self]

    @property
    def host_mounts(self):
        return [
            Mount(host, PurePosixPath(inside), writable) for inside, (host, writable) in sorted(self.mounts.items())
        ]

    def absolute(self, path):
        """A check knows the fake host's files by their real paths."""
        return posixpath.normpath(posixpath.join(self.cwd, path.removeprefix(str(self.machine.root))))

    def on_host(self, path):
        point = self._mount_point(path)
        return self.mounts[point][0] / path.removeprefix(point).lstrip("/") if point else None

    def may_write(self, path):
        if point := self._mount_point(path):
            return self.mounts[point][1]
        return self.deployment.writable_root or any(is_under(path, each) for each in (WORKDIR, "/tmp", "/dev/shm"))

    def write(self, path, text):
        if not self.may_write(path):
            return False
        if host := self.on_host(path):
            self.machine.write(host, text)
        else:
            self.own_files[path] = text
        return True

    def read(self, path):
        return host.read_text() if (host := self.on_host(path)) else self.own_files[path]

    def append(self, path, text):
        if (host := self.on_host(path)) and self.may_write(path):
            host.write_text(host.read_text() + text)

    def files(self, under="/"):
        found = [path for path in self.own_files if is_under(path, under)]
        for top in {under, *(point for point in self.mounts if is_under(point, under))}:
            if host := self.on_host(top):
                found += [top] * host.is_file()
                for folder, _, names in os.walk(host):
                    found += [top.rstrip("/") + f"{folder}/{name}".removeprefix(str(host)) for name in names]
        return found

    def changed_at(self, path):
        """What no code has written was there from the start."""
        return self.machine.written.get(self.on_host(path) or Path(path), 0)

    def _mount_point(self, path):
        return max((point for point in self.mounts if is_under(path, point)), key=len, default=None)
