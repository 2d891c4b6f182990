"""The commands, flags, check ids and other names that version 0.1.0 took are still taken, and mean the same."""

import json
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import yaml

from sandgrade.catalogue import catalogue
from sandgrade.cli import parse
from sandgrade.host.targets import resolve_target

RELEASED = json.loads((Path(__file__).parent / "stored/interface.json").read_text())


@pytest.mark.parametrize("line", RELEASED["commands"])
def test_a_command_line(line):
    parsed = json.loads(json.dumps(vars(parse(line.split())), default=str))
    assert RELEASED["commands"][line].items() <= parsed.items()


def test_the_check_ids():
    assert set(RELEASED["checks"]) <= {check.id for check in catalogue()}


def test_the_bundled_targets():
    assert [resolve_target(name).name for name in RELEASED["bundled"]] == RELEASED["bundled"]


@pytest.mark.parametrize("group", RELEASED["entry_points"])
def test_the_backends_formats_and_other_entry_points(group):
    assert all(entry_points(group=group)[name].load() for name in RELEASED["entry_points"][group])


def test_the_options_of_pytest(pytestconfig):
    for option in RELEASED["pytest_options"]:
        assert pytestconfig.getoption(option, default=...) is not ..., option


def test_the_fixtures_of_a_check():
    assert set(RELEASED["fixtures"]) <= set(dir(import_module("sandgrade.fixtures.trials")))


def test_the_inputs_and_outputs_of_the_action():
    action = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())
    for kind, names in RELEASED["action"].items():
        assert set(names) <= action[kind].keys()
