"""Repositories that are very large, very deep or oddly named."""

import json
import os
import random
import subprocess
import tomllib
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import yaml

from sandgrade.cli import main
from sandgrade.errors import SetupError
from sandgrade.host.build.packages import building
from sandgrade.host.build.packages.indexes import Indexes
from sandgrade.host.range.project import list_project
from sandgrade.host.starter import modules
from sandgrade.host.starter.discovery import discover
from sandgrade.host.targets import resolve_target

BOX = "from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor\ndef f0(): return LocalCommandLineCodeExecutor()\n"  # noqa: E501


def test_a_chain_of_three_thousand_functions_is_followed_in_any_order(repository):
    chain = [f"def f{number + 1}(): return f{number}()\n" for number in range(3000)]
    random.Random(0).shuffle(chain)
    repository({"app.py": "".join(chain) + BOX})
    assert len(discover(Path()).candidates) == 3001


def test_in_a_large_project_only_what_matters_is_parsed_and_progress_is_shown(repository, monkeypatch):
    filler = {f"lib/m{number}.py": "x = 1\n" * 100 for number in range(600)}
    start = "from middle import (\n    make,\n)\nif __name__ == '__main__': make()"
    repository(filler | {"box.py": BOX, "middle.py": "from box import f0 as make", "go.py": start})
    parsed, said, parse = [], [], modules.parse
    monkeypatch.setattr(modules, "parse", lambda code: parsed.append(code) or parse(code))
    assert discover(Path(), said.append).candidates[0].target == "go.py"
    assert (len(parsed), said) == (3, ["Looking through 603 files"])


def test_folders_of_any_depth_and_link_loops_are_passed(repository):
    repository({"app.py": BOX})
    Path("loop").symlink_to(".")
    Path("self.py").symlink_to("self.py")
    subprocess.run(["mkdir", "-p", "d/" * 1100], check=True)
    try:
        assert main(["init"]) == 0
    finally:
        subprocess.run(["rm", "-r", "d"], check=True)
    assert resolve_target(None).config.deployment.target == "app.py:f0"


@pytest.mark.parametrize(
    "content",
    [
        b"\0",
        b"\xff\xfe",
        b"x = " + b"(" * 500,
        b"x = " + b"a + " * 20_000 + b"a",
        b"[]",
        b'{"cells": [1]}',
        b"[" * 9999,
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_hides_nothing_else(found, content):
    files = {"app.py": BOX, "bad.py": content, "bad.ipynb": content, "bad.json": content}
    assert found(files).config.deployment.target == "app.py:f0"


def test_a_name_that_is_not_utf8_is_skipped_and_said(repository, capsys):
    repository({os.fsdecode(b"caf\xe9.py"): BOX, "z.py": BOX})
    assert main(["init"]) == 0
    assert "Skipped caf\\udce9.py" in capsys.readouterr().out
    assert resolve_target(None).config.deployment.target == "z.py:f0"


@pytest.mark.parametrize("name", ["a\x7fb", "a\x1b\nb", 'a"\\b', "a\x85\u2028b", "\U000e0001", os.fsdecode(b"\xe9")])
def test_any_folders_name_gives_a_valid_config_and_workflow(repository, name):
    repository({".git/HEAD": "", f"{name}/app.py": BOX})
    assert main(["init", name]) == 0
    expected = os.fsencode(name).decode(errors="replace")
    assert tomllib.loads(Path(name, "sandgrade.toml").read_text())["name"] == expected
    workflow = yaml.safe_load(Path(".github/workflows/sandgrade.yml").read_text())
    assert json.dumps(f"{expected}/sandgrade.toml") in json.dumps(workflow["jobs"])


@pytest.mark.parametrize("words", [[], ["--hardened", "new/copy"]])
def test_nothing_is_left_when_a_later_file_cannot_be_written(repository, words):
    repository({".git/HEAD": "", ".github": "a file", "app.py": BOX})
    assert main(["init", *words]) == 2
    assert sorted(path.name for path in Path().iterdir()) == [".git", ".github", "app.py"]


def test_the_hardened_copy_says_which_autogen_it_needs(repository, capsys):
    assert main(["init", "--hardened"]) == 0
    assert "AutoGen 0.7.2 or later" in capsys.readouterr().out
    assert "autogen-agentchat>=0.7.2" in Path("hardened_agent/requirements.txt").read_text()


def test_streamlits_secrets_are_not_copied(repository):
    repository({"ui/.streamlit/secrets.toml": "KEY = 'real'", "ui/.streamlit/config.toml": ""})
    project = list_project(Path.cwd())
    assert ([path.name for path in project.paths if path.is_file()], project.env_files) == (["config.toml"], ())


@pytest.mark.parametrize(
    ("log", "cause"), [(b"error: No solution found", "cannot all be met"), (b"gcc failed", "has no wheel")]
)
def test_a_conflict_that_only_the_builder_sees_is_not_blamed_on_a_wheel(tmp_path, monkeypatch, log, cause):
    monkeypatch.setattr(building, "own_labels", lambda _: nullcontext({}))
    monkeypatch.setattr(building, "creating", lambda _: nullcontext())
    client = MagicMock()
    client.containers.create().configure_mock(wait=lambda timeout: {"StatusCode": 1}, logs=lambda: log)
    with pytest.raises(SetupError, match=cause):
        building.Builder(client, str).install(tmp_path, [], tmp_path, [], Indexes({}, (), ()))
