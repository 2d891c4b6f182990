"""The bounds on a trial. Each one catches what gets round the one before."""

import faulthandler
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

import psutil

from sandgrade.config import Limits
from sandgrade.errors import Inconclusive

TRIAL_SECONDS = 300
MARGIN_SECONDS = 60
READY_FILE, PULSE_FILE = "ready", "pulse"
"""In the site's folder. The one appears when the venue is set up, and the other is touched as each trial begins."""


def trial_seconds(limits: Limits) -> int:
    """Beyond the waits that the config sets, no trial takes longer than TRIAL_SECONDS."""
    return max(TRIAL_SECONDS, 5 * limits.patience_seconds) + 4 * limits.timeout_seconds + 2 * limits.cleanup_seconds


def stall_seconds(limits: Limits) -> int:
    """For how long pytest may begin no trial, before it is ended."""
    return trial_seconds(limits) + 2 * MARGIN_SECONDS


def await_progress(process: "subprocess.Popen[bytes] | psutil.Process", pulse: Path, seconds: float) -> bool:
    """Whether it ended by itself. It is killed, with its children, once `pulse` has lain untouched for that long."""
    pulse.touch()
    while (left := pulse.stat().st_mtime + seconds - time.time()) > 0:
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            process.wait(left)
            return True
    stalled = psutil.Process(process.pid)
    for each in (*stalled.children(recursive=True), stalled):
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()
    return False


class TimeLimit:
    def __init__(self, seconds: float, margin: float = MARGIN_SECONDS) -> None:
        self.passed: Inconclusive | None = None
        """Kept, since a check that expects errors may swallow this one too."""
        self._seconds = seconds
        self._margin = margin

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Raise in the main thread when time is up, and end the process if even that does not end the block."""
        signal.signal(signal.SIGALRM, self._expire)
        signal.setitimer(signal.ITIMER_REAL, self._seconds)
        faulthandler.dump_traceback_later(self._seconds + self._margin, exit=True, file=2)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            faulthandler.cancel_dump_traceback_later()

    def _expire(self, signal_number: int, frame: FrameType | None) -> None:
        self.passed = Inconclusive(f"the check did not end within {self._seconds:g} s")
        raise self.passed
