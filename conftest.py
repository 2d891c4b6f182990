"""Lets a path in suites/ choose the checks: `pytest suites/egress --sandgrade=careful` grades that layer alone."""

import importlib
from pathlib import Path

import pytest

from sandgrade.host.own_checks import contents_of
from sandgrade.host.pytest_plugin import GRADING, Unasked

SUITES = Path(__file__).with_name("suites")
CHOSEN = pytest.StashKey[set[str]]()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collect_file(file_path, parent):
    """The plugin would take these for a team's own checks, and pytest would pass them over for their names."""
    collectors = yield
    if file_path.is_relative_to(SUITES) and file_path.suffix == ".py":
        return [SuiteFile.from_parent(parent, path=file_path)]
    return collectors


class SuiteFile(pytest.File):
    def collect(self):
        from sandgrade.catalogue import catalogue
        from sandgrade.catalogue.listing import checks_in

        name = ".".join(self.path.relative_to(SUITES.parent).with_suffix("").parts).removesuffix(".__init__")
        ids = {check.id for check in checks_in(importlib.import_module(f"sandgrade.{name}"))}
        chosen = self.config.stash.setdefault(CHOSEN, set())
        new = [check.id for check in catalogue() if check.id in ids - chosen]
        chosen.update(new)
        if not self.config.pluginmanager.has_plugin(GRADING):
            yield from (Unasked.from_parent(self, name=id) for id in new)


def pytest_collection_modifyitems(config, items):
    grading, chosen = config.pluginmanager.get_plugin(GRADING), config.stash.get(CHOSEN, None)
    if grading is None or chosen is None:
        return
    if not chosen:
        raise pytest.UsageError("sandgrade: those paths in suites/ hold no check.")
    unwanted = set(grading.check_ids) - chosen - {id for file in grading.check_files for id in contents_of(file).ids}
    items[:] = [item for item in items if not (item.get_closest_marker("sandgrade") and item.name in unwanted)]
