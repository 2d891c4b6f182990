"""Notebooks and scripts in a service process, with an executor that runs nothing."""

import json
import os
import sys
from contextlib import ExitStack

import msgspec
import pytest

from sandgrade.contracts.application import FindStops
from sandgrade.contracts.failures import Unusable
from sandgrade.protocol import SCRIPT, Channel
from sandgrade.service.applications.programs import program_of
from sandgrade.trial.session import DeploymentError, Service
from sandgrade.venues.fork_server import fork_server

BOX = """
from autogen_core.code_executor import CodeExecutor, CodeResult

class Box(CodeExecutor):
    def __init__(self, label):
        self.label = label

    async def execute_code_blocks(self, blocks, token):
        return CodeResult(0, str(self.label))

    async def start(self): ...
    async def restart(self): ...
    async def stop(self):
        open("stopped", "w").close()
"""
USE = "box = Box(label)\nawait box.execute_code_blocks([], None)"


def notebook(*cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in (BOX, *cells)]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# 1 / 0"}, *cells]})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    socket = str(tmp_path_factory.mktemp("notebooks") / "socket")
    with fork_server(sys.executable, socket, ["autogen_core.code_executor"], env={"PATH": os.environ["PATH"]}):
        yield socket


@pytest.fixture
def load(server, tmp_path):
    with ExitStack() as stack:

        def load(**options):
            stack.callback((service := Service(Channel.connect(server), tmp_path, 60)).end)
            subject = {"target": SCRIPT, "options": {"app": "lessons/one.ipynb", **options}}
            service.ask("load", folder=str(tmp_path), env={}, subject=subject)
            return service

        (tmp_path / "lessons").mkdir()
        yield load


@pytest.fixture
def rehearse(load, tmp_path):
    def rehearse(*cells, text=None):
        (tmp_path / "lessons/one.ipynb").write_text(text or notebook(*cells), encoding="utf-8")
        return load().ask(FindStops.op, step=30)

    return rehearse


@pytest.fixture
def held(load, rehearse):
    """What the executor is labelled with, in a session that is held where the notebook uses it."""

    def held(*cells, **how):
        found = rehearse(*cells, **how)
        service = load(stops=msgspec.to_builtins(found.stops), executor=0)
        service.ask("open", tenant="ant", options={}, start=False)
        label = service.ask("execute", session=0, executor=0, code="", language="python", call=0)["output"]
        service.ask("close", session=0, failing=False)
        return label, found.failure

    return held


def test_the_commands_of_ipython_do_what_the_later_cells_rely_on(held, tmp_path):
    label, failure = held(
        "!pip install -q \\\n  absent\n%pip install absent\npip install absent\n%load_ext autoreload\nBox?",
        "folder = 'made'\nif folder:\n    !mkdir {folder} && touch $folder/file\n    !curl absent > fetched",
        "%%writefile helper.py\nWORD = 'written'",
        "%%bash\napt-get install absent\ntouch made/other",
        "%%capture\n%env MODE = quiet\n%run helper.py\nnames = !ls made\n%time rest = (7\n % 4)",
        "  import os, getpass\n  from IPython.display import Image\n  display(Image('a.png'), getpass.getpass())",
        'text = """\n!kept\n"""\n%cd /content/absent\nlabel = [WORD, os.environ["MODE"], names, rest, text.strip()]',
        USE,
        "await box.stop()",
    )
    assert (label, failure) == ("['written', 'quiet', ['file', 'other'], 3, '!kept']", None)
    assert (tmp_path / "lessons/stopped").exists()
    assert not (tmp_path / "lessons/fetched").exists()


def test_cells_share_one_running_loop_unless_they_start_their_own(held):
    later = "import asyncio\ntask = asyncio.create_task(asyncio.sleep(0.01, 'later'))"
    own = "label += asyncio.run(asyncio.sleep(0, ', own'))"
    assert held(later, "label = await task", own, USE) == ("later, own", None)


def test_a_cell_that_fails_is_named_and_the_rest_are_run(held):
    label, failure = held("label = 'went on'\n1 / 0", "def broken(:", USE)
    assert (label, failure["kind"]) == ("went on", "ZeroDivisionError")
    assert failure["where"] == "one.ipynb, code cell 2:2"


def test_a_notebook_as_windows_saves_it_is_the_same(held):
    text = "\ufeff" + notebook("%env A=1\r\nimport os\r\nlabel = os.environ['A']", USE)
    assert held(text=text) == ("1", None)


def test_a_program_that_a_cell_starts_is_named_as_not_followed(rehearse):
    [stop] = rehearse("label = 1", USE, "!python train.py --fast").stops
    assert [text.partition(":")[0] for text in stop.surface.unexplored] == ["python train.py"]


@pytest.mark.parametrize("text", ["{", "[]", '{"worksheets": []}', '{"cells": [3]}'])
def test_a_file_that_is_no_notebook_is_refused(rehearse, text):
    with pytest.raises(DeploymentError, match=r"one\.ipynb is not a notebook"):
        rehearse(text=text)


@pytest.mark.parametrize(
    ("options", "library", "arguments"),
    [
        ({"app": "page.py"}, "streamlit", []),
        ({"app": "main.py"}, "streamlit", []),
        ({"app": "chat/both.py"}, "chainlit", []),
        ({"app": "chat/demo.ipynb"}, "gradio", []),
        ({"command": "uv run streamlit run main.py --server.port 1 -- --fast".split()}, "streamlit", ["--fast"]),
        ({"command": "python -m chainlit run chat/both.py -w".split()}, "chainlit", []),
        ({"command": "python chat/demo.py --fast".split()}, "gradio", ["--fast"]),
        ({"command": "python page.py".split()}, None, []),
    ],
)
def test_the_library_is_told_from_the_command_or_the_imports(project, options, library, arguments):
    demo = "import gradio as gr\ngr.ChatInterface(print).launch()"
    page = {"page.py": "\ufeffimport os, streamlit as st", "main.py": "import page"}
    if options.get("app") != "main.py":
        page |= {"chat/both.py": "import chainlit, os\nimport gradio", "chat/demo.py": demo}
    project(page | {"chat/demo.ipynb": notebook(demo)})
    program = program_of(options)
    assert (program.library, list(program.arguments)) == (library, arguments)


def test_a_plain_program_is_no_app(project):
    project({"plain.py": "print(1)"})
    with pytest.raises(Unusable, match="Name a plain program in `script`"):
        program_of({"app": "plain.py"})
