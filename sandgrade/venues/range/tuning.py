"""Settings under which hundreds of short processes cost less. None of them changes what a process may do."""

import ctypes
import os
from contextlib import suppress

PR_SET_TIMERSLACK = 29
SLACK_NANOSECONDS = 3_000_000


def spare_the_cores() -> None:
    """For this thread, and for all that it starts from now on."""
    # Each container starts several of the engine's programs, which would each stop to collect their garbage.
    os.environ["GOGC"] = "800"
    # Their threads mostly wait, and on few cores spend more on waking each other than on work.
    os.environ["GOMAXPROCS"] = str(max(1, len(os.sched_getaffinity(0)) // 2))
    # Each also has a thread that wakes every 20 microseconds, and in a virtual machine a timer is dear.
    ctypes.CDLL(None).prctl(PR_SET_TIMERSLACK, ctypes.c_ulong(SLACK_NANOSECONDS), 0, 0, 0)
    # A thread that wakes does not push the running one aside. A range that was started at idle priority keeps that.
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
