"""Reads a command as the user would type it in their own environment."""

import re
import shutil
from collections.abc import Sequence
from importlib.metadata import entry_points

from sandgrade.service.failures import Unusable

RUNNERS = ("uv", "poetry", "pdm", "pipenv", "hatch")
PYTHON = re.compile(r"(.*/)?python[\d.]*")


def python_arguments(command: Sequence[str]) -> list[str] | None:
    """What the service's own Python must be given to run the command, or None if it is another program."""
    first, *rest = command
    if first in RUNNERS and rest[:1] == ["run"] and rest[1:]:
        return python_arguments(rest[1:]) or (rest[1:] if rest[1] == "-m" else None)
    if PYTHON.fullmatch(first):
        return rest
    if first.endswith(".py"):
        return [first, *rest]
    # The range's packages were not installed by its own Python, so their scripts are not on the PATH.
    for script in entry_points(group="console_scripts", name=first.rpartition("/")[2]):
        call = f"import sys, {script.module}; sys.argv[0] = {first!r}; sys.exit({script.module}.{script.attr}())"
        return ["-c", call, *rest]
    if not shutil.which(first):
        raise Unusable(f"there is no program called {first}. If a package brings it, set `[service] requirements`")
    return None
