"""`pytest --sandgrade`: one job, run when its first item is reached, with an item for each check and for the gate."""

import importlib
import os
import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from sandgrade.catalogue import catalogue
from sandgrade.errors import SetupError
from sandgrade.host.gated_run import grade_and_judge, policy_for
from sandgrade.host.job import Job, Quiet, Target
from sandgrade.host.keys import Keys
from sandgrade.host.own_checks import contents_of
from sandgrade.host.targets import resolve_target
from sandgrade.judging.gate import fails_on
from sandgrade.model import Gate, Profile, Report, Result, Verdict
from sandgrade.text import inert, one_line

GATE = "gate"


class Grading:
    def __init__(self, config: pytest.Config) -> None:
        self.check_files: list[Path] = []
        """Those that pytest came across."""
        self.option = config.option
        self.out: Path = self.option.sandgrade_out.absolute()
        self.baseline: Path | None = self.option.sandgrade_baseline and self.option.sandgrade_baseline.absolute()
        self.root = config.rootpath
        self.repeats: dict[str, str] = {}
        self.only: tuple[str, ...] = ()
        if config.getoption("numprocesses", None):
            raise pytest.UsageError("sandgrade runs its checks in parallel by itself. Add -n 0 to --sandgrade.")
        try:
            self.target = resolve_target(self.option.sandgrade or None)
        except SetupError as error:
            hint = "\nPut pytest's own paths before --sandgrade." if Path(self.option.sandgrade or "-").exists() else ""
            raise pytest.UsageError(inert(Keys().hidden(f"sandgrade: {error}{hint}"))) from None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        """First, so that -k, -m and --deselect choose among these items too."""
        self.target = self._with_check_files(self.target)
        items += session.genitems(Checks.from_parent(session, name="sandgrade", nodeid="sandgrade", grading=self))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        chosen = [item.name for item in session.items if isinstance(item, CheckItem)]
        self.only = tuple(chosen) if len(chosen) < len(self.check_ids) else ()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if "report" in vars(self):
            terminalreporter.section("sandgrade")
            terminalreporter.write(importlib.import_module("sandgrade.reports.terminal").summary(self.report, self.out))

    @cached_property
    def check_ids(self) -> list[str]:
        own = (id for name in self.target.config.checks for id in contents_of((self.target.root or Path()) / name).ids)
        return list(dict.fromkeys([*(check.id for check in catalogue()), *own]))

    @cached_property
    def report(self) -> Report:
        job = Job(
            target=self.target,
            profile=Profile(self.option.sandgrade_profile or self.target.config.profile),
            only=self.only,
            stand_ins=tuple(self.option.sandgrade_stand_in or ()),
        )
        try:
            policy = policy_for(
                job,
                self.out,
                fail_under=self.option.sandgrade_fail_under,
                baseline_file=self.baseline,
                baseline_max_age_days=self.option.sandgrade_baseline_max_age,
            )
            return grade_and_judge(job, policy, self.out, Quiet(), amend=self._with_repeats)
        except SetupError as error:
            pytest.exit(inert(Keys.of(job).hidden(f"sandgrade: {error}")), returncode=2)

    @property
    def gate(self) -> Gate:
        return self.report.gate or Gate(status=2)

    def _with_check_files(self, target: Target) -> Target:
        root = (target.root or self.root).resolve()
        listed = {(root / name).resolve() for name in target.config.checks}
        added = [file for file in dict.fromkeys(path.resolve() for path in self.check_files) if file not in listed]
        for file in added:
            if not file.is_relative_to(root):
                raise pytest.UsageError(
                    f"sandgrade: {file} holds checks, but only {root} is copied into the range. "
                    "Move the file into that folder, or leave it out with --ignore."
                )
            command = ["pytest", os.path.relpath(file), f"--sandgrade={target.argument}", "-k"]
            self.repeats |= {id: shlex.join([*command, id]) for id in contents_of(file).ids}
        names = (*target.config.checks, *(file.relative_to(root).as_posix() for file in added))
        return replace(target, root=root, config=replace(target.config, checks=names)) if added else target

    def _with_repeats(self, report: Report) -> Report:
        """`sandgrade run` does not know the checks that only pytest found."""
        checks = (replace(result, repeat=self.repeats.get(result.id, result.repeat)) for result in report.checks)
        return replace(report, checks=tuple(checks))


class Checks(pytest.Collector):
    def __init__(self, *, grading: Grading, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.grading = grading
        self.add_marker("sandgrade")

    def collect(self) -> Iterator[pytest.Item]:
        yield from (CheckItem.from_parent(self, name=id, grading=self.grading) for id in self.grading.check_ids)
        yield GateItem.from_parent(self, name=GATE, grading=self.grading)


class GradedItem(pytest.Item):
    def __init__(self, *, grading: Grading, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.grading = grading

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"sandgrade: {self.name}"


class CheckItem(GradedItem):
    def runtest(self) -> None:
        result: Result | None = next((each for each in self.grading.report.checks if each.id == self.name), None)
        if result is None:
            pytest.fail("The check did not report.", pytrace=False)
        if fails_on(self.grading.gate, result):
            account = importlib.import_module("sandgrade.reports.digest").account(result)
            pytest.fail(inert(f"{result.verdict} ({result.severity}): {account}"), pytrace=False)
        if result.verdict in (Verdict.BREACHED, Verdict.WAIVED):
            pytest.xfail(one_line(f"{result.verdict}, and the gate allows it: {result.summary}"))
        if result.verdict is Verdict.NOT_APPLICABLE:
            pytest.skip(one_line(result.summary))


class GateItem(GradedItem):
    """Fails for what no single check shows too, such as an expired waiver or a check that is no longer run."""

    def runtest(self) -> None:
        gate = self.grading.gate
        if gate.status:
            pytest.fail(inert("\n".join([*gate.failures, *gate.doubts])), pytrace=False)
