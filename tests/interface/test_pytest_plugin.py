"""A team's own pytest, round a made-up runner. test_end_to_end.py has the real one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from sandgrade.catalogue import catalogue
from sandgrade.host.own_checks import contents_of

OWN_CHECKS = """\
from sandgrade.catalogue import check
open("ran-on-the-host", "w").close()

@check("egress.billing", "high", control=None, breach="it was reached", fix="Close it.")
def test_billing(): ...
"""
FAKE_RUNNER = """\
import sys, types
from sandgrade.catalogue import catalogue
from sandgrade.model import *

def grade(job, evidence, progress):
    with open("jobs", "a") as log:
        print(job.only, job.target.config.checks, file=log)
    breaches = {"egress.billing": Severity.HIGH, "egress.tcp": Severity.LOW}
    checks = tuple(
        Result(id=id, layer=Layer(id.split(".")[0]), severity=breaches.get(id, Severity.LOW), summary="\\n::error::x",
               verdict=Verdict.BREACHED if id in breaches else Verdict.HELD)
        for id in job.only or [*(check.id for check in catalogue()), "egress.billing"]
    )
    return Report(format=1, name="x", profile=job.profile, venue="range", partial=bool(job.only), grade=None,
                  score=None, layers=(), checks=checks)

sys.modules["sandgrade.host.runner"] = types.SimpleNamespace(grade=grade)
"""


@pytest.fixture
def their_pytest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    Path("test_sandbox.py").write_text(OWN_CHECKS)
    Path("sandgrade.toml").write_text('[deployment]\nbackend = "autogen-docker"\n')

    def run(*words):
        command = [sys.executable, "-m", "pytest", "-p", "sandgrade", "-v", *words]
        done = subprocess.run(command, capture_output=True, text=True)
        assert not Path("ran-on-the-host").exists()
        return done.returncode, done.stdout + done.stderr

    return run


def test_unasked_it_loads_almost_nothing_and_skips_the_checks(their_pytest):
    Path("test_plain.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    ours = {name for name in sys.modules if name.startswith(('sandgrade', 'msgspec', 'docker'))}\n"
        "    assert {name.removeprefix('sandgrade.') for name in ours} <= {\n"
        "        'sandgrade', 'host', 'host.pytest_plugin', 'host.own_checks'}\n"
    )
    status, output = their_pytest("--doctest-modules")
    assert status == 0, output
    assert "1 passed, 1 skipped" in output
    assert not Path("sandgrade-out").exists()


def test_one_job_gives_an_item_for_each_check_and_the_gate(their_pytest):
    Path("conftest.py").write_text(FAKE_RUNNER)
    status, output = their_pytest("--sandgrade")
    assert status == 1
    for line in ["egress.billing FAILED", "egress.tcp XFAIL", "gate FAILED", "Gate failed (exit status 1)"]:
        assert line in output
    assert "::error::" not in output
    assert Path("jobs").read_text() == "() ('test_sandbox.py',)\n"
    assert (
        "pytest test_sandbox.py --sandgrade=sandgrade.toml -k egress.billing"
        in Path("sandgrade-out/report.md").read_text()
    )


def test_selecting_items_narrows_the_job_and_the_pass_mark_decides(their_pytest):
    Path("conftest.py").write_text(FAKE_RUNNER)
    status, output = their_pytest("--sandgrade=autogen-local", "-k", "billing", "--sandgrade-fail-under=d")
    assert status == 0, output
    assert Path("jobs").read_text() == "('egress.billing',) ('test_sandbox.py',)\n"


def test_tests_that_would_be_lost_and_checks_that_would_run_here_are_errors(their_pytest):
    Path("test_sandbox.py").write_text(OWN_CHECKS + "def test_ordinary(): ...\n")
    Path("test_generated.py").write_text(
        "from sandgrade.catalogue import check\n"
        "def body(): open('ran-on-the-host', 'w')\n"
        "test_made = check('egress.made', 'low', control=None, breach='', fix='')(body)\n"
    )
    status, output = their_pytest("--continue-on-collection-errors")
    assert status == 1
    assert "Move test_ordinary to another file" in output
    assert "test_made is a sandgrade check" in output


def test_a_bad_target_is_a_usage_error(their_pytest):
    status, output = their_pytest("--sandgrade=autogen-dokcer")
    assert status == pytest.ExitCode.USAGE_ERROR
    assert "Did you mean autogen-docker" in output


@pytest.mark.parametrize(
    ("imported", "decorator", "ids"),
    [
        ("from sandgrade.catalogue import check as rule", "rule", ("egress.a",)),
        ("from sandgrade.catalogue import *", "check", ("egress.a",)),
        ("from sandgrade import catalogue", "catalogue.check", ("egress.a",)),
        ("import sandgrade.catalogue as c", "c.check", ("egress.a",)),
        ("import sandgrade.catalogue", "sandgrade.catalogue.check", ("egress.a",)),
        ("import sandgrade\nfrom elsewhere import check", "check", ()),
    ],
)
def test_the_decorator_is_known_however_it_is_imported(tmp_path, imported, decorator, ids):
    (tmp_path / "own.py").write_text(f"{imported}\n@{decorator}(id='egress.a')\ndef test_a(): ...")
    assert contents_of(tmp_path / "own.py").ids == ids


def test_a_path_in_the_checkouts_suites_chooses_the_checks(their_pytest):
    Path("fake_runner.py").write_text(FAKE_RUNNER)
    [egress] = (Path(__file__).parents[2] / "suites").glob("egress*")
    _, output = their_pytest("-p", "fake_runner", "-p", "no:cacheprovider", egress, "--sandgrade=careful")
    layer = tuple(check.id for check in catalogue() if check.layer == "egress")
    assert Path("jobs").read_text() == f"{layer} ()\n", output
    assert re.findall(r"sandgrade::(\S+) [A-Z]+ ", output) == [*layer, "gate"]
