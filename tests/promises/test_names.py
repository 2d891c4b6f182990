"""Every module, class and function of version 0.1.0 imports, and takes the calls that it took."""

import inspect
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from promises.released import breaks, entries, find, refusal

import sandgrade
from sandgrade.moves import destinations

HERE = Path(__file__).parent
CHANGED = {line for line in (HERE / "changed-internals.txt").read_text().splitlines() if not line.startswith("#")}


def public_names():
    """Those in the first table of docs/api.md, as they are spelt today."""
    table = (HERE.parents[1] / "docs/api.md").read_text().partition("## Public")[2].partition("\n## ")[0]
    for module, names in re.findall(r"^\| `(sandgrade[\w.]*)` \| (.*?) \|", table, re.MULTILINE):
        released = (name.partition(":")[2] for name in entries("names.txt") if name.startswith(f"{module}:"))
        yield from (f"{module}:{name}" for name in re.findall(r"`([\w.]+)`", names) or released)


def test_every_module_and_class_imports():
    gone = [name for name, why in breaks().items() if why.startswith("gone")]
    assert [name for name in gone if re.fullmatch(r"[\w.]+(:[A-Z]\w*)?", name)] == [], "add each to sandgrade/moves.py"


def test_each_name_takes_the_calls_that_it_took_but_for_the_listed_internals():
    unlisted = {name: why for name, why in breaks().items() if name not in CHANGED}
    assert unlisted == {}, "mend each, or add it to sandgrade/moves.py, or else to changed-internals.txt"
    assert breaks().keys() >= CHANGED, "take the others off the list"


def test_nothing_public_is_listed_as_changed():
    public = {name: find(name) for name in public_names()}
    assert len(public) > 100
    changed = [find(name) for name in CHANGED if not breaks()[name].startswith("gone") and ":" in name]
    assert [name for name, value in public.items() if name in CHANGED or any(value is each for each in changed)] == []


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


def test_each_move_is_of_a_released_name_and_leads_straight_to_the_same_object():
    assert destinations().keys() <= entries("names.txt").keys()
    assert not destinations().keys() & set(destinations().values())
    for old, new in destinations().items():
        assert find(new) if ":" not in old else find(old) is find(new), old


def test_no_file_lies_hidden_behind_a_move():
    for name in [name for name in destinations() if ":" not in name]:
        parent = getattr(find(name.rpartition(".")[0]), "__path__", [])
        assert name.rpartition(".")[2] not in {module.name for module in pkgutil.iter_modules(parent)}, name


def test_the_ways_to_import_a_moved_module(tmp_path):
    code = """if True:
        import sandgrade.drill.model, sandgrade.host.drill.model
        from sandgrade import runner
        from sandgrade.report_file import *
        from sandgrade.venues.inside import layout
        from sandgrade.venues.range import Range, RangeSpec
        assert sandgrade.drill.model.Drill is sandgrade.host.drill.model.Drill
        assert read_report and "grade" in dir(runner) and layout.ACCOUNT and not hasattr(runner, "nothing")
        import sandgrade.nothing
    """
    done = subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.endswith("ModuleNotFoundError: No module named 'sandgrade.nothing'\n")


@pytest.mark.parametrize("present", [["__init__.py"], ["__init__.py", "moves.py"]])
def test_the_package_imports_with_little_of_itself_and_nothing_else(tmp_path, present):
    (tmp_path / "sandgrade").mkdir()
    for name in [*present, "protocol.py"]:
        shutil.copy(Path(sandgrade.__file__).with_name(name), tmp_path / "sandgrade")
    subprocess.run([sys.executable, "-S", "-c", "import sandgrade.protocol"], cwd=tmp_path, check=True)
