"""Standard output and error, whose reader may leave at any time, as `head` does."""

import os
import sys
from typing import IO


def discard(stream: IO[str]) -> None:
    """From now on, which includes Python's own flush at exit."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)


def say(text: str) -> None:
    """A line on standard error. That nobody reads it changes neither the run nor its exit status."""
    try:
        print(text, file=sys.stderr, flush=True)
    except BrokenPipeError:
        discard(sys.stderr)
