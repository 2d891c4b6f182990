"""The record of what a live run makes. It outlives the run, so that `sandgrade clean` can finish after a SIGKILL."""

import ctypes
import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

# Whatever a manifest says, only what has one of these random strings in it is ever removed.
Tag = Annotated[str, Meta(pattern=r"^sandgrade-[0-9a-f]{8}$")]
Marker = Annotated[str, Meta(pattern=r"^sg[0-9a-f]{10}$")]
PR_SET_PDEATHSIG = 1


class OwnFolder(Struct, frozen=True, tag=True):
    parent: str
    name: Annotated[str, Meta(pattern=r"^sandgrade-([0-9a-f]{8}|evidence-\w{8})$")]


class MarkedFiles(Struct, frozen=True, tag=True):
    """Whatever lies directly in the folder with the marker in its name. With a `container`, the folder is in there."""

    folder: str
    marker: Marker
    container: str | None = None


class Scripts(Struct, frozen=True, tag=True):
    """The files in which a deployment saves the code that it is sent. Their first line has the tag."""

    folder: str
    tag: Tag
    since: float
    depth: int = 0


class MarkedProcesses(Struct, frozen=True, tag=True):
    marker: Marker


class Process(Struct, frozen=True, tag=True):
    """A `patient` one is given time to end by itself, since it closes the deployment's sessions as it goes."""

    pid: int
    started: str
    patient: bool = False

    @classmethod
    def of(cls, pid: int, patient: bool = False) -> "Process":
        return cls(pid, start_of(pid), patient)

    @property
    def running(self) -> bool:
        return bool(self.started) and start_of(self.pid) == self.started


class Container(Struct, frozen=True, tag=True):
    """One of the deployment's, in which an attack was seen. It has no label of ours, so it is never removed."""

    id: str
    engine: str


Entry = OwnFolder | MarkedFiles | Scripts | MarkedProcesses | Process | Container


def start_of(pid: int) -> str:
    """What tells a process from any other with its number, after a reboot too. It is empty for one that has ended."""
    with suppress(OSError, IndexError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return "" if fields[0] == b"Z" else f"{boot} {int(fields[19])}"
    return ""


def manifest_folder() -> Path:
    from platformdirs import user_state_path  # The range imports this module, and does not have it.

    return Path(os.environ.get("SANDGRADE_STATE") or user_state_path("sandgrade")).absolute()


class Manifest:
    """JSON Lines, to which each process of the run appends."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def record(self, *entries: Entry) -> None:
        """It fails once the run has been swept, and then the thing is not made."""
        with os.fdopen(os.open(self.path, os.O_WRONLY | os.O_APPEND), "ab", buffering=0) as file:
            file.write(msgspec.json.Encoder().encode_lines(entries))

    def entries(self) -> list[Entry]:
        entries = []
        for line in self.path.read_bytes().splitlines():
            # A kill can leave half a line, for a thing that was then never made.
            with suppress(msgspec.DecodeError):
                entries.append(msgspec.json.decode(line, type=Entry))
        return list(dict.fromkeys(entries))


@contextmanager
def new_manifest(tag: str) -> Iterator[Manifest]:
    """It stays locked for as long as this process lives, which keeps `clean` away."""
    manifest_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = manifest_folder() / f"{tag}.jsonl"
    with path.open("xb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Manifest(path)


def end_with_parent(manifest: Manifest) -> None:
    """For a process that sends attacks, which must not go on without the run that would clear up after them."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    manifest.record(Process.of(os.getpid()))
    with manifest.path.open("rb") as lock, suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        raise SystemExit("The run has ended already.")


def abandoned_manifests() -> Iterator[Manifest]:
    for path in sorted(manifest_folder().glob("sandgrade-*.jsonl")):
        with suppress(BlockingIOError, FileNotFoundError), path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield Manifest(path)
