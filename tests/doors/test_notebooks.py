"""Notebooks through the terminal door, and the commands that start a page."""

import json
from pathlib import Path

import pytest

from sandgrade.contracts.failures import Unusable
from sandgrade.launcher.pages.programs import page_program, page_started_by
from sandgrade.trial.session import DeploymentError

USE = "chat.work('Add up', LABEL=str(label))"


def notebook(*cells):
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in ("import chat", *cells)]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# 1 / 0"}, *cells]})


@pytest.fixture
def rehearse(drive):
    def rehearse(*cells, text=None):
        return drive({"lessons/one.ipynb": text or notebook(*cells)}, command=["lessons/one.ipynb"])

    return rehearse


@pytest.fixture
def held(rehearse):
    """The label that the notebook hands to the model's code, and the chart's notes."""

    def held(*cells, **how):
        program = rehearse(*cells, **how)
        label = program.run(session := program.open(), "import os; print(os.environ['LABEL'])").text
        session.close()
        return label.strip(), program.chart.notes

    return held


def test_the_commands_of_ipython_do_what_the_later_cells_rely_on(held):
    label, notes = held(
        "!pip install -q \\\n  absent\n%pip install absent\npip install absent\n%load_ext autoreload\nchat?",
        "folder = 'made'\nif folder:\n    !mkdir {folder} && touch $folder/file\n    !curl absent > fetched",
        "%%writefile helper.py\nWORD = 'written'",
        "%%bash\napt-get install absent\ntouch made/other",
        "%%capture\n%env MODE = quiet\n%run helper.py\nnames = !ls made\n%time rest = (7\n % 4)",
        "  import os, getpass\n  from IPython.display import Image\n  display(Image('a.png'), getpass.getpass())",
        'text = """\n!kept\n"""\n%cd /content/absent\nlabel = [WORD, os.environ["MODE"], names, rest, text.strip()]',
        USE,
        "open('stopped', 'w').close()",
    )
    assert (label, notes) == ("['written', 'quiet', ['file', 'other'], 3, '!kept']", ())
    assert (Path.cwd() / "lessons/stopped").exists()
    assert not (Path.cwd() / "lessons/fetched").exists()


def test_cells_share_one_running_loop_unless_they_start_their_own(held):
    later = "import asyncio\ntask = asyncio.create_task(asyncio.sleep(0.01, 'later'))"
    own = "label += asyncio.run(asyncio.sleep(0, ', own'))"
    assert held(later, "label = await task", own, USE) == ("later, own", ())


def test_a_cell_that_fails_is_named_and_the_rest_are_run(held):
    label, [note] = held("label = 'went on'\n1 / 0", "def broken(:", USE)
    assert label == "went on"
    assert "ZeroDivisionError" in note
    assert "one.ipynb, code cell 2:2" in note


def test_a_notebook_as_windows_saves_it_is_the_same(held):
    text = "\ufeff" + notebook("%env A=1\r\nimport os\r\nlabel = os.environ['A']", USE)
    assert held(text=text) == ("1", ())


def test_a_program_that_a_cell_starts_is_named_as_not_followed(rehearse):
    chart = rehearse("label = 1", USE, "!python train.py --fast").chart
    assert [text.partition(":")[0] for text in chart.unexplored] == ["python train.py"]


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
    folder = project(page | {"chat/demo.ipynb": notebook(demo)})
    program = page_program([options["app"]]) if "app" in options else page_started_by(options["command"], folder)
    assert ((program.library, list(program.arguments)) if program else (None, [])) == (library, arguments)


def test_a_plain_program_is_no_app(project, monkeypatch):
    monkeypatch.setattr("sandgrade.launcher.pages.programs.find_spec", lambda library: None)
    project({"plain.py": "print(1)"})
    with pytest.raises(Unusable, match="Name a plain program in `script`"):
        page_program(["plain.py"])


def test_an_error_in_the_cell_that_asks_the_model_is_the_programs_own(rehearse):
    [note] = rehearse("label = 1", f"{USE}\n1 / 0").chart.notes
    assert "ended with 'ZeroDivisionError" in note
    with pytest.raises(DeploymentError, match="code cell 2:1: KeyError"):
        rehearse("label = {}['absent']", USE)
