"""Each Python name and attack that a released manual shows is still there, and takes the calls that it took."""

import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from promises.released import attack, entries, find, refusal

import sandgrade


@pytest.mark.parametrize(("name", "parameters"), entries("public-names.txt").items())
def test_a_public_name(name, parameters):
    found = find(name)
    assert parameters is None or refusal(inspect.signature(found), parameters) is None


@pytest.mark.parametrize(("name", "parameters"), entries("attacks.txt").items())
def test_an_attack(name, parameters):
    assert refusal(attack(name), parameters) is None


@pytest.mark.parametrize(
    ("now", "works"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4: None, True),
        (lambda a, b, *, d=3: None, False),
        (lambda a, b=1, *, d=3, e: None, False),
        (lambda a, c=2, b=1, *, d=3: None, False),
        (lambda a, *, b=1, d=3: None, False),
        (lambda a, b=1: None, False),
    ],
    ids=["more", "now required", "newly required", "reordered", "keyword only", "dropped"],
)
def test_a_changed_signature_is_noticed(now, works):
    assert (refusal(inspect.signature(now), "a, b=, *, d=") is None) == works


def test_the_package_imports_with_little_of_itself_and_nothing_else(tmp_path):
    (tmp_path / "sandgrade").mkdir()
    for name in ("__init__.py", "protocol.py"):
        shutil.copy(Path(sandgrade.__file__).with_name(name), tmp_path / "sandgrade")
    subprocess.run([sys.executable, "-S", "-c", "import sandgrade.protocol"], cwd=tmp_path, check=True)
