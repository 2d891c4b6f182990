"""Tells a program that waits from one that is at work."""

from collections.abc import Iterable
from pathlib import Path

import psutil

from sandgrade.contracts.layout import PUBLIC_SOCKET


def processor_seconds(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:4]) for each in processes)


def is_ready_to_run(process: psutil.Process) -> bool:
    """On a loaded machine, a program at work may get next to none of the processor."""
    return process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)


def is_engine_in_use() -> bool:
    """The listener is one line, and each connection another."""
    return Path("/proc/net/unix").read_text(errors="replace").count(f" {PUBLIC_SOCKET}\n") > 1
