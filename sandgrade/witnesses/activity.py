"""Finds the process that runs an attack by the CPU time that it takes. An interpreter's code cannot take a name."""

import os
import time
from contextlib import suppress
from pathlib import Path

from sandgrade.witnesses.processes import descendants

# Far more than passing a call on takes.
WORK_SECONDS = 0.12
LOOKS = 5
TICKS = os.sysconf("SC_CLK_TCK")


class Activity:
    """What a keeper's descendants have done since this was made."""

    def __init__(self, keeper: int) -> None:
        self._keeper = keeper
        self._before = self._cpu_seconds()

    def working(self) -> list[int]:
        """Those that have worked since, and still do. A starved process gets no CPU time, but stays ready to run."""
        worked = [pid for pid, now in self._cpu_seconds().items() if now - self._before.get(pid, 0) >= WORK_SECONDS]
        ready = dict.fromkeys(worked, 0)
        for _ in range(LOOKS if worked else 0):
            for pid in worked:
                ready[pid] += any(_fields(stat)[:1] == [b"R"] for stat in _threads(pid))
            time.sleep(0.02)
        return [pid for pid in worked if ready[pid] > LOOKS / 2]

    def _cpu_seconds(self) -> dict[int, float]:
        stats = {pid: _fields(Path(f"/proc/{pid}/stat")) for pid in descendants(self._keeper)}
        return {pid: (int(fields[11]) + int(fields[12])) / TICKS for pid, fields in stats.items() if fields}


def _threads(pid: int) -> list[Path]:
    with suppress(OSError):
        return list(Path(f"/proc/{pid}/task").glob("*/stat"))
    return []


def _fields(stat: Path) -> list[bytes]:
    with suppress(OSError):
        return stat.read_bytes().rpartition(b") ")[2].split()
    return []
