"""Mistakes that show only while many sessions are busy, and a service that lets few be."""

from . import Case

CASES = [
    Case("the copy that b112e1a handed out", "bounds.under-load", stored="hardened-b112e1a"),
    Case("a kill that waits for one of 40 threads", "bounds.under-load", target="load.py:times_out_in_a_pool"),
    Case(
        "a cancellation that waits for one of 32 threads",
        "bounds.under-load",
        target="load.py:cancels_in_a_pool",
        options={"timeout": 40},
    ),
    Case("five sessions at most, and a queue for their calls", holds="bounds.under-load", target="load.py:admits_few"),
]
