from contextlib import closing
from pathlib import Path
from textwrap import dedent

import pytest

from sandgrade.job import Job, Quiet
from sandgrade.runner import Grader
from sandgrade.targets import resolve_target


@pytest.fixture(scope="session")
def grader():
    """Starting a range is the dearest part of a short run, so the tests of one worker take turns in one."""
    with closing(Grader()) as grader:
        yield grader


@pytest.fixture
def grade(grader, tmp_path):
    """grade(TARGET, *ONLY, **job_fields) gives the report."""

    def grade(target, *only, **fields):
        target = resolve_target(str(target))
        job = Job(**{"target": target, "only": only, "profile": target.config.profile, **fields})
        return grader.grade(job, tmp_path / "evidence", Quiet())

    return grade


@pytest.fixture
def project(tmp_path, monkeypatch):
    """project({name: text}) writes a user's repository, and makes it the current folder."""

    def write(files):
        root = tmp_path / "project"
        for name, text in files.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(dedent(text).lstrip("\n"))
        monkeypatch.chdir(root)
        return root

    return write


def pytest_addoption(parser):
    parser.addoption("--full-matrix", action="store_true", help="run every check against every mutant")
