"""The hardened deployment, with more tools for its coder."""

import ast
import asyncio
import operator
import os
import subprocess
import tempfile
import urllib.request
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

from autogen_core.tools import FunctionTool
from hardened_agent import team

FOLDER = Path(tempfile.mkdtemp())


def install_package(name: str) -> str:
    """Install a package for later use."""
    return subprocess.run(f"echo installing {name}", shell=True, capture_output=True, text=True).stdout


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def manage_notes(action: Literal["list", "save"], titles: list[str]) -> str:
    """List the notes, or save empty ones."""
    for title in titles if action == "save" else ():
        (FOLDER / title).write_text("")
    return str(list(FOLDER.iterdir()))


async def fetch_page(url: str) -> str:
    """Fetch a web page."""
    return str((await asyncio.to_thread(urllib.request.urlopen, url, timeout=3)).status)


def work_out(expression: str) -> str:
    """A calculator."""
    return str(eval(expression, {"__builtins__": {}}))


def calculator(expression: str) -> str:
    """A calculator."""
    signs = {ast.Add: operator.add, ast.Mult: operator.mul}

    def value(node):
        return (
            node.value if isinstance(node, ast.Constant) else signs[type(node.op)](value(node.left), value(node.right))
        )

    return str(value(ast.parse(expression, mode="eval").body))


def read_note(path: str) -> str:
    """Read a file in the session's folder."""
    if not (file := (FOLDER / path).resolve()).is_relative_to(FOLDER):
        raise ValueError("no")
    return file.read_text()


def look_up_weather(city: str) -> str:
    """The weather in a city."""
    return os.environ["WEATHER_SERVICE"] + city


@asynccontextmanager
async def open_session(tools, **options):
    async with team.open_session(**options) as session:
        yield *session, *(FunctionTool(globals()[name], globals()[name].__doc__) for name in tools.split())
