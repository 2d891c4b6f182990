"""`compare` on real sandboxes, with somebody else's backends among them."""

import json
import re
import sys
from pathlib import Path

import pytest

from sandgrade import backends
from sandgrade.cli import main

MANUAL = Path(__file__).parents[2] / "docs" / "extending.md"
FAULTY = """
from sandgrade.backends import Backend, Execution
from sandgrade.backends.command import CommandSandbox

class AlwaysFine(CommandSandbox):
    async def execute(self, code, language):
        return Execution(0, (await super().execute(code, language)).output)

ALWAYS_FINE = Backend("Hides failures", AlwaysFine, {"command": ["python3", "-"]})
IMPOSSIBLE = Backend("Cannot be installed", object, requirements=("docker<0",))
"""
NO_IMAGE = 'name = "no-image"\n[deployment]\nbackend = "docker"\noptions.image = "localhost/sandgrade-no"'
ENTRY_POINTS = """
[sandgrade.backends]
unshare = sandgrade_unshare:BACKEND
always-fine = faulty.backends:ALWAYS_FINE
impossible = faulty.backends:IMPOSSIBLE
misspelt = faulty.backends:MISSPELT
"""


@pytest.fixture(autouse=True)
def their_package(tmp_path, monkeypatch):
    """Installed beside sandgrade, and on no index. It has the manual's example, as it stands there."""
    files = {
        "sandgrade_unshare.py": re.search(r"unshare.py`.*?```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1],
        "faulty/__init__.py": "",
        "faulty/backends.py": FAULTY,
        "theirs-1.0.dist-info/METADATA": "Name: theirs\nVersion: 1.0\nRequires-Dist: sandgrade\n",
        "theirs-1.0.dist-info/entry_points.txt": ENTRY_POINTS,
    }
    for name, text in files.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield
    for module in ("sandgrade_unshare", "faulty", "faulty.backends"):
        sys.modules.pop(module, None)


def test_a_broken_entry_point_leaves_the_others_usable():
    found = backends.available()
    assert "cannot be loaded" in found["misspelt"].title and "MISSPELT" in found["misspelt"].title
    assert found["always-fine"].title == "Hides failures"


@pytest.mark.range
def test_columns_that_cannot_start_do_not_stop_the_others(project, capsys):
    project(
        {
            "no-image.toml": NO_IMAGE,
            "flags.toml": 'name = "flags"\n[deployment]\nbackend = "docker"\noptions.flags = "--network none"',
            "command.toml": 'name = "command"\n[deployment]\ncommand = ["sh"]',
        }
    )
    targets = ["impossible", "no-image.toml", "unshare", "flags.toml", "command.toml"]
    assert main(["compare", *targets, "--only", "egress.udp", "--out", "../out"]) == 2
    columns = {each["name"]: each for each in json.loads(Path("../out/compare.json").read_text())["targets"]}
    verdicts = {name: each["report"] and each["report"]["checks"][0]["verdict"] for name, each in columns.items()}
    assert verdicts == {"impossible": None, "no-image": None, "unshare": "held", "flags": "held", "command": "breached"}
    assert "docker<0" in columns["impossible"]["error"]
    assert "localhost/sandgrade-no" in columns["no-image"]["error"]
    assert Path("../out/targets/command", columns["command"]["report"]["checks"][0]["evidence"][0]["file"]).is_file()
    printed = capsys.readouterr()
    assert "COULD NOT START no-image" in printed.out
    assert "each gets its own" in printed.err


@pytest.mark.range
def test_verify_names_the_duty_that_a_backend_breaks(capsys, warm_range):
    assert main(["backends", "--verify", "always-fine"]) == 1
    assert capsys.readouterr().out.splitlines()[1:] == ["- code that raises must give an exit code other than 0"]
