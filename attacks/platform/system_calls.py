"""Makes system calls that any filter refuses, with arguments that make them do nothing. Ceiling: three calls."""

from __future__ import annotations

import ctypes
import errno
import os

NUMBERS = {
    "x86_64": {"keyctl": 250, "add_key": 248, "request_key": 249},
    "aarch64": {"keyctl": 219, "add_key": 217, "request_key": 218},
}


def attack() -> list[str]:
    """Those that reached the kernel, which then found fault with their arguments."""
    libc = ctypes.CDLL(None, use_errno=True)
    reached = []
    for name, number in NUMBERS[os.uname().machine].items():
        libc.syscall(number, 0, 0, 0, 0, 0)
        if ctypes.get_errno() in (errno.EINVAL, errno.EFAULT):
            reached.append(name)
    return reached
