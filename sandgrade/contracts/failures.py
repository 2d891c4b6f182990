"""Tells an exception from the user's code in one line, with the user's own file and line."""

import traceback
from pathlib import Path

from sandgrade.contracts.service import Failure
from sandgrade.protocol import clip


class Unusable(Exception):
    """The target is not something that can be graded. The message is for the user as it stands."""


class Relayed(Exception):
    """A failure that another process has described."""


def describe(error: BaseException) -> Failure:
    if isinstance(error, Relayed):
        failure: Failure = error.args[0]
        return failure
    kind = type(error).__name__
    text = str(error) if isinstance(error, Unusable) else f"{kind}: {error}".removesuffix(": ")
    return Failure(kind, clip(text, 1000), _place_in_project(error))


def _place_in_project(error: BaseException) -> str | None:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    for filename, line in reversed(places):
        if Path(filename).is_relative_to(Path.cwd()):
            return f"{Path(filename).relative_to(Path.cwd())}:{line}"
    return None
