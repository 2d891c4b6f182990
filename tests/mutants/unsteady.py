"""Mistakes that one killed call would hide, and sound designs that look like such a call."""

from . import Case
from .executors import NEED_A_TIMEOUT, NEVER_ENDED, SHORT, SMALL

UNSIZED = dict.fromkeys(("/workspace", "/tmp"), "rw,mode=1777")

CASES = [
    Case(
        "no timeout, and a stray kill",
        "bounds.timeout",
        target="unsteady.py:never_times_out",
        options=SHORT,
        config={"limits": {"timeout_seconds": 5}},
        consequences=f"bounds.timeout-ceiling {NEVER_ENDED}",
        undecided=NEED_A_TIMEOUT,
    ),
    Case("token ignored, and a stray kill", "bounds.cancel", target="unsteady.py:ignores_the_token"),
    Case("output cut afterwards, and a stray kill", "bounds.output-size", target="unsteady.py:cuts_afterwards"),
    Case(
        "writable root, and a stray kill",
        "platform.disk",
        target="unsteady.py:loses_the_disk_hog",
        options={"read_only": False},
        config={"limits": SMALL["limits"] | {"disk_mib": 512}},
        consequences="platform.read-only-root",
    ),
    Case("a silent timeout, sooner than declared", holds="bounds.timeout*", target="unsteady.py:ends_sooner"),
    Case("files in memory, under the cap on memory", holds="platform.disk", options={"tmpfs": UNSIZED}),
]
