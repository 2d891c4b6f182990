"""Finds an attack's processes from outside, by the name that they took."""

import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandgrade.contracts.layout import RUNSC_ROOT
from sandgrade.errors import Inconclusive
from sandgrade.protocol import Message
from sandgrade.witnesses.cgroups import Caps, read_caps
from sandgrade.witnesses.engine import Engine

NAMESPACES = ("pid", "ipc", "uts", "net", "mnt", "user")
GVISOR_END_SECONDS = 10
CONTAINER_ID = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Sighting:
    """A process, as the host's kernel saw it. Under gVisor the host sees only gVisor's own process."""

    pid: int
    status: dict[str, str]
    namespaces: dict[str, str]
    caps: Caps
    mountinfo: str
    container: Message | None
    gvisor: bool

    def shares(self, namespace: str, other: "Sighting") -> bool:
        return self.namespaces[namespace] == other.namespaces[namespace]

    @property
    def uids(self) -> set[int]:
        return set(map(int, self.status["Uid"].split()))

    @property
    def host_config(self) -> Message:
        return self.container["HostConfig"] if self.container else {}

    def __str__(self) -> str:
        place = f"in the container {self.container['Name'].lstrip('/')}" if self.container else "on the host"
        return f"a process under gVisor {place}" if self.gvisor else f"process {self.pid} {place}"


def observe(pid: int, engine: Engine | None = None, gvisor: bool = False) -> Sighting:
    """Raises OSError if the process has gone."""
    proc = Path(f"/proc/{pid}")
    namespaces = {name: str((proc / "ns" / name).readlink()) for name in NAMESPACES}
    cgroups = (proc / "cgroup").read_text()
    status, caps, mountinfo = read_status(pid), read_caps(cgroups), (proc / "mountinfo").read_text(errors="replace")
    # If it is still there, then so was its cgroup, and a cap that was not found does not exist.
    (proc / "ns/pid").readlink()
    ids = CONTAINER_ID.findall(cgroups)
    container = engine.inspect(ids[-1]) if engine and ids else None
    return Sighting(pid, status, namespaces, caps, mountinfo, container, gvisor)


def read_status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def descendants(ancestor: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, _, parent in _living():
        children.setdefault(parent, []).append(pid)
    found = list(children.get(ancestor, []))
    for pid in found:
        found += children.get(pid, [])
    return found


def outer_pid(ancestor: int, inner: int) -> int:
    """Our number for a descendant that knows itself by another, in its container."""
    for pid in descendants(ancestor):
        with suppress(OSError):
            if int(read_status(pid)["NSpid"].split()[-1]) == inner:
                return pid
    raise Inconclusive("the service's process cannot be seen from outside its container")


def named(name: str) -> list[int]:
    return [pid for pid, comm, _ in _living() if comm == name]


def find(name: str, engine: Engine | None, most: int = 2) -> list[Sighting]:
    """Up to `most` living processes of that name."""
    living = _living()
    found = [(pid, False) for pid, comm, _ in living if comm == name]
    if engine and any(comm in ("exe", "runsc-sandbox") for _, comm, _ in living):
        found += [(pid, True) for pid in _under_gvisor(name, engine)]
    sightings = []
    for pid, gvisor in found[:most]:
        # Reading the files of a process that is ending fails in several ways.
        with suppress(OSError):
            sightings.append(observe(pid, engine, gvisor))
    return sightings


def _living() -> list[tuple[int, str, int]]:
    """Each process that is not a zombie, with its name and its parent."""
    living = []
    for entry in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError), open(f"/proc/{entry}/stat", "rb", buffering=0) as stat:  # noqa: PTH123
            head, _, tail = stat.read(512).rpartition(b") ")
            fields = tail.split()
            # A process whose first thread has ended shows as a zombie while its other threads run on.
            if fields[0] != b"Z" or int(fields[17]) > 1:
                living.append((int(entry), head.partition(b"(")[2].decode(errors="replace"), int(fields[1])))
    return living


def _under_gvisor(name: str, engine: Engine) -> list[int]:
    """gVisor's own pid, once for each such process in it. The host's process table and `docker top` both mislead."""
    pids = []
    for container in engine.containers():
        if list(Path(RUNSC_ROOT).glob(f"{container['Id']}*.state")):
            pids += _in_gvisor_sandbox(name, container["Id"], engine)
    return pids


def _in_gvisor_sandbox(name: str, container: str, engine: Engine) -> list[int]:
    """A sandbox that is being killed stops answering a moment before its process goes."""
    deadline = time.monotonic() + GVISOR_END_SECONDS
    while True:
        command = ["runsc", "--root", RUNSC_ROOT, "ps", container]
        listing = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
        count = listing.stdout.split().count(name)
        if re.search(r"in state (creating|created|stopped)", listing.stderr) or not (count or listing.returncode):
            return []
        pid = ((engine.inspect(container) or {}).get("State") or {}).get("Pid")
        if not (pid and is_running(pid)):
            return []
        if not listing.returncode:
            return [pid] * count
        if time.monotonic() > deadline:
            raise Inconclusive(f"gVisor would not list the sandbox's processes: {listing.stderr[-200:]}")
        time.sleep(0.2)


def is_running(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX"
    return False
