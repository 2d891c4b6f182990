"""Tells an exception from the user's code in one line, with the user's own file and line."""

import traceback
from pathlib import Path

from sandgrade.protocol import Message, clip


class Unusable(Exception):
    """The target is not something that can be graded. The message is for the user as it stands."""


class Relayed(Exception):
    """A failure that another process has described."""


def describe(error: BaseException) -> Message:
    if isinstance(error, Relayed):
        return dict(error.args[0])
    kind = type(error).__name__
    text = str(error) if isinstance(error, Unusable) else f"{kind}: {error}".removesuffix(": ")
    return {"kind": kind, "text": clip(text, 1000), "where": _place_in_project(error)}


def _place_in_project(error: BaseException) -> str | None:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    for filename, line in reversed(places):
        if Path(filename).is_relative_to(Path.cwd()):
            return f"{Path(filename).relative_to(Path.cwd())}:{line}"
    return None
