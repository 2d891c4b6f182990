"""What cannot start is refused before any image is built, and nothing else is."""

import re
import zipfile

import pytest

from sandgrade.cli import main
from sandgrade.errors import SetupError
from sandgrade.host.build.environment import Requirements
from sandgrade.host.build.packages import indexes
from sandgrade.host.build.packages.staging import Stage
from sandgrade.host.starter.early import require_importable

TEAM = "def build_team():\n    team = None\n"
TARGET = 'target = "app.py:build_team"'


def wheel(folder, name, version, module):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{module}.py", "")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")


@pytest.fixture
def start(found, tmp_path, monkeypatch):
    """The project requires `shelf`, whose module is `books`, and an `autogen-ext` with no extras."""
    wheel(tmp_path, "shelf", "1", "books")
    wheel(tmp_path, "autogen_ext", "1", "autogen_ext")
    monkeypatch.setattr(indexes, "_pip_settings", lambda: {"no-index": "1", "find-links": str(tmp_path)})
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))

    def check(files, subject=TARGET, service='requirements = "requirements.txt"'):
        config = f"[deployment]\n{subject}\n[service]\n{service}\n"
        base = {"sandgrade.toml": config, "requirements.txt": "shelf\nautogen-ext", "app.py": TEAM}
        require_importable(found(base | files))

    return check


@pytest.mark.parametrize(
    ("files", "subject", "said"),
    [
        ({"app.py": "import a", "a.py": "\nimport yaml"}, TARGET, "a.py:2 imports yaml*requirements.txt*pyyaml"),
        ({"app.py": "import p.a", "p/a.py": "", "p/__init__.py": "import dotenv"}, TARGET, "python-dotenv"),
        ({"app.py": "from autogen_ext.models.openai import X"}, TARGET, "needs tiktoken*autogen-ext[openai]"),
        ({"app.py": "import box", "lib/box.py": ""}, TARGET, 'lib is not on the module path*PYTHONPATH = "lib"'),
        ({"app.py": "import Box", "box.py": ""}, TARGET, "the project spells it box"),
        ({"app.py": "import p.boxx", "p/__init__.py": "", "p/box.py": ""}, TARGET, "no such module*mean p.box?"),
        ({"app.py": "from box import mkae", "box.py": "def make(): pass"}, TARGET, "no such name*Did you mean make?"),
        ({"app.py": "import box", "box.py": "\nx = = 1"}, TARGET, "box.py:2 cannot be parsed"),
        ({"app.py": "import p.key", "p/key.py": "", ".gitignore": "p/"}, TARGET, "p/key.py, which is ignored*!/p in"),
        ({"requirements.txt": '"shelf[all]"'}, TARGET, 'no requirement: "shelf[all]"*no quotes'),
        ({}, 'target = "app.py:build_taem"', "app.py has no 'build_taem'*Did you mean build_team?"),
        ({}, 'target = "app:team"', "app has no 'team'*app.py:2 it is in a function*sandgrade run app.py"),
        ({"app.py": "if __name__ == '__main__': build_team = 1"}, TARGET, "the `__main__` block"),
        ({"agents_of.py": ""}, 'target = "agnets_of:team"', "Did you mean agents_of?"),
        ({"p/__main__.py": "import yaml"}, 'script = ["python", "-m", "p"]', "p/__main__.py:1 imports yaml"),
        ({}, 'script = ["python", "-m", "nowhere"]', "no requirement provides nowhere"),
        (
            {"app.py": "import fastapi"},
            'web = { start = ["uvicorn", "app:app"], message = { path = "/{message}" } }',
            "app.py:1 imports fastapi",
        ),
    ],
)  # fmt: skip
def test_the_cause_is_named_with_advice_that_fits(start, files, subject, said):
    with pytest.raises(SetupError, match="(?s)" + ".*".join(map(re.escape, said.split("*")))):
        start(files, subject)


@pytest.mark.parametrize(
    ("files", "service"),
    [
        ({"app.py": TEAM + "import box", "lib/box.py": ""}, 'env = { PYTHONPATH = "lib" }'),
        ({"app.py": TEAM + "import p.key", "p/key.py": "", ".gitignore": "p/", ".sandgradeignore": "!/p"}, ""),
    ],
)
def test_the_advice_works(start, files, service):
    start(files, TARGET, service)


@pytest.mark.parametrize(
    "files",
    [
        {"app.py": TEAM + "import books, json, sandgrade"},
        {"app.py": TEAM + "try: import yaml\nexcept ImportError: pass\nif TYPE_CHECKING: import a\ndef f(): import b"},
        {"app.py": TEAM + "import sys\nsys.path.append(HERE)\nimport box", "deep/down/box.py": ""},
        {"app.py": TEAM + "import box, fast, data", "src/box.py": "", "fast.cpython-313.so": "", "data/a.csv": ""},
        {"app.py": TEAM + "from p import a", "p/__init__.py": "", "p/a.so": ""},
        {"app.py": TEAM + "import p.plug", "p/__init__.py": "__path__.append('more')"},
        {"app.py": TEAM + "import box\nbox.KEY = 1\nfrom box import KEY", "box.py": ""},
        {"app.py": TEAM + "from books import Book", "src/books.py": "import yaml"},
        {"app.py": "from box import *", "box.py": TEAM},
        {"app.py": "def __getattr__(name): pass"},
        {"app.py": "globals().update(load())"},
        {"app.py": "def load():\n    global build_team\n    build_team = 1\nload()"},
        {"app.py": "with open('x') as build_team: pass"},
        {"app.py": "if __name__ == '__main__': pass\nelse: build_team = 1"},
        {"app.py": "type build_team = int\nprint(f'{x['a']}')"},
        {"app.py": ("\ufeff" + TEAM).replace("\n", "\r\n")},
    ],
)
def test_what_may_work_is_let_through(start, files):
    start(files)


def test_an_import_after_a_scripts_work_stops_nothing(start):
    script = "from autogen_ext import LocalCommandLineCodeExecutor\nrun(LocalCommandLineCodeExecutor())\nimport yaml"
    start({"app.py": script}, 'script = ["app.py"]')


def test_a_module_of_a_requirement_can_be_the_target(start):
    start({}, 'target = "books:team"')


def test_a_well_known_module_needs_no_download_and_a_pass_is_remembered(start, monkeypatch):
    calls, run = [], Stage.run
    monkeypatch.setattr(Stage, "run", lambda *words: calls.append(words[2]) or run(*words))
    with pytest.raises(SetupError, match="no requirement provides streamlit"):
        start({"app.py": "import streamlit"})
    assert calls == ["compile"]
    for _ in range(2):
        start({"app.py": TEAM + "import books"})
    assert calls == ["compile", "compile", "install"]


def test_the_empty_first_release_of_chainlit_is_never_installed(start, tmp_path):
    wheel(tmp_path, "chainlit", "0.1.0", "placeholder")
    with pytest.raises(SetupError, match=r"chainlit>0\.1\.0"):
        Requirements(("chainlit",)).install(tmp_path / "installed", "x86_64")


def test_nothing_is_assumed_of_an_image(start):
    start({"app.py": "import yaml"}, service='image = "bot:1"')


def test_the_command_refuses_with_no_engine_at_all(repository, monkeypatch, capsys):
    monkeypatch.setenv("DOCKER_HOST", "unix:///nowhere.sock")
    repository({"app.py": TEAM})
    assert main(["run", "app.py:build"]) == 2
    assert "Did you mean build_team?" in capsys.readouterr().err
