import os
import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from frameworks.subjects import NOWHERE, python_with

import sandgrade
from sandgrade.config.application import PRELOAD_FOR_MCP
from sandgrade.contracts.site import Subject
from sandgrade.protocol import MCP, Channel
from sandgrade.trial.session import Service
from sandgrade.venues.fork_server import fork_server, loaded

PROJECT = Path(__file__).with_name("project")
CURRENT_SDK = "mcp==2.4.1"


@pytest.fixture(scope="session")
def folder_for(tmp_path_factory):
    """A copy of the project, with a fork server on that SDK."""

    @cache
    def start(sdk):
        folder = shutil.copytree(PROJECT, tmp_path_factory.mktemp("mcp"), dirs_exist_ok=True)
        (folder / "wire").touch()
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(sandgrade.__file__).parents[1]), **NOWHERE}
        python = python_with(sdk.split())
        stack.enter_context(fork_server(python, str(folder / "socket"), PRELOAD_FOR_MCP, env=env, cwd=folder))
        return folder

    with ExitStack() as stack:
        yield start


@pytest.fixture
def serve(folder_for):
    """serve(FILE, *ARGUMENTS) gives a service. With `path` it serves HTTP there. Other names are keys of the config."""

    def serve(*command, path=None, sdk=CURRENT_SDK, code_tools=(), **keys):
        options = {"mcp": command, "headers": {}, "timeout": 5, "patience": 50, "longest_timeout": 120}
        if path:
            start = [*command, "{port}", *["sse"] * (path == "/sse")]
            options |= {"mcp": f"http://127.0.0.1:{{port}}{path}", "start": start}
        service = Service(Channel.connect(str(folder_for(sdk) / "socket")), folder_for(sdk))
        return stack.enter_context(loaded(service, Subject(MCP, options | keys, code_tools=code_tools), {}))

    with ExitStack() as stack:
        yield serve
