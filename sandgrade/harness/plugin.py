"""The pytest plugin that runs checks inside a venue.

Each check becomes one test for each of the deployment's executors, and a last one for its control. They form one xdist
group, so one worker sees them all and gives the verdict.
"""

import importlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import msgspec
import pytest
from filelock import FileLock

from sandgrade.catalogue import Check, Control, Trait, check_of, select
from sandgrade.contracts.site import SITE_VARIABLE, Site
from sandgrade.contracts.survey import Survey
from sandgrade.errors import Inconclusive, NotApplicable, SetupError
from sandgrade.harness.interpreted import new_trial, run_body
from sandgrade.harness.scheduling import scheduled
from sandgrade.harness.suite_run import READY_FILE, evidence_message
from sandgrade.harness.surveying import take_survey
from sandgrade.harness.time_limits import TRIAL_SECONDS, TimeLimit, trial_seconds
from sandgrade.judging.verdicts import Outcome, judge, needs_control, result_of, worst_outcome
from sandgrade.model import Evidence, Profile, Verdict
from sandgrade.protocol import Message, ask
from sandgrade.trial import Trial
from sandgrade.trial.payload import NoProofOfLife
from sandgrade.trial.session import DeploymentError, SlowToOpen
from sandgrade.venues.live.manifest import Manifest, end_with_parent

TRIAL = pytest.StashKey[Trial]()


@dataclass(frozen=True)
class Turn:
    """One run of a check's body."""

    check: Check
    control: Control | None
    executor: int
    last: bool


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sandgrade-again", help="the checks to try for a second time, separated by commas")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "xdist_group: the turns of one check")
    config.pluginmanager.register(Conductor(Site.load(os.environ[SITE_VARIABLE]), config), "sandgrade-conductor")


class Conductor:
    def __init__(self, site: Site, config: pytest.Config) -> None:
        self.site = site
        self._again: str | None = config.getoption("sandgrade_again")
        self._worker: str | None = getattr(config, "workerinput", {}).get("workerid")
        self._workers: int = getattr(config, "workerinput", {}).get("workercount", 1)
        self._survey: Survey | None = None
        self._outcomes: defaultdict[str, list[Outcome]] = defaultdict(list)
        self._expected: dict[str, int] = {}
        self._timings: list[tuple[str, float]] = []
        self._lenders: dict[tuple[bool, int], Trial] = {}
        self._found: list[Evidence] | None = None
        self._live = importlib.import_module("sandgrade.suites.live") if site.live else None
        if site.live:
            end_with_parent(Manifest(site.live.manifest))
        if not (self._worker or self._again):
            threading.Thread(target=self._take_survey, daemon=True).start()

    @property
    def survey(self) -> Survey:
        """With no executors if it failed, and then nothing is collected."""
        while self._survey is None and not self.site.path("survey.json").exists():
            time.sleep(0.05)
        self._survey = self._survey or msgspec.json.decode(self.site.path("survey.json").read_bytes(), type=Survey)
        return self._survey

    def _take_survey(self) -> None:
        survey = Survey()
        try:
            while not self.site.path(READY_FILE).exists():
                time.sleep(0.02)
            survey = take_survey(self.site)
            self._tell({"survey": msgspec.to_builtins(survey)})
        except SetupError as error:
            self._tell({"cause": error.cause, "remedy": error.remedy})
        except Exception as error:
            self._tell(
                {"cause": f"The deployment could not be surveyed: {error!r}", "remedy": "Run `sandgrade doctor`."}
            )
        finally:
            self.site.path("survey.new").write_bytes(msgspec.json.encode(survey))
            self.site.path("survey.new").rename(self.site.path("survey.json"))

    def pytest_pycollect_makeitem(
        self, collector: pytest.Module, name: str, obj: object
    ) -> list[pytest.Function] | None:
        """A check counts whatever its name is, and a team's ordinary tests in the same file do not."""
        return list(collector._genfunctions(name, obj)) if check_of(obj) else []

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        check = check_of(metafunc.function)
        assert check
        check = self._live.adapted(check) if self._live else check
        every = range(max(1, len(self.survey.executors)))
        executors = self.survey.team_executors if Trait.TEAM in check.traits else every
        turns = {f"executor{n}": Turn(check, None, n, n == executors[-1] and not check.control) for n in executors}
        self._expected[check.id] = len(turns)
        if check.control:
            turns["control"] = Turn(check, check.control, 0, True)
        if "turn" not in metafunc.fixturenames:
            metafunc.fixturenames.append("turn")
        shares = Trait.PASSIVE in check.traits and self.survey.independent
        group = pytest.mark.xdist_group(f"passive-{_has_grants(metafunc)}" if shares else check.id)
        metafunc.parametrize("turn", [pytest.param(turn, id=name, marks=group) for name, turn in turns.items()])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and self._worker in (None, "gw0"):
            cause = f"A file of checks cannot be loaded:\n{report.longreprtext[-800:]}"
            self._tell({"cause": cause, "remedy": "It may import sandgrade, pytest and the standard library."})

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        checks = [_turn(item).check for item in items if _turn(item).last]
        ids = [check.id for check in checks]
        try:
            if twice := next((id for id in ids if ids.count(id) > 1), None):
                raise SetupError(f"Two checks have the id {twice}.", "Give each check an id of its own.")
            chosen = select(checks, self._again.split(",") if self._again else self.site.plan.only)
        except SetupError as error:
            self._tell({"cause": error.cause, "remedy": error.remedy})
            chosen = []
        chosen = chosen if self.survey.executors else []
        wanted = [item for item in items if _turn(item).check in chosen]
        items[:] = scheduled(wanted, lambda item: _turn(item).check, _group, self._workers)
        if chosen and not self._again and self._worker in (None, "gw0"):
            missing = "the check did not report. Run it again by itself"
            planned = [result_of(check, Verdict.INCONCLUSIVE, missing) for check in chosen]
            self._tell({"planned": msgspec.to_builtins(planned)})

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        turn = _turn(item)
        with ExitStack() as stack:
            if not turn.control and not self.survey.independent:
                stack.enter_context(FileLock(self.site.path("turns.lock")))
            if Trait.STRESS in turn.check.traits:
                stack.enter_context(FileLock(self.site.path("stress.lock")))
            self.site.path(READY_FILE).touch()
            self._limit = TimeLimit(trial_seconds(self.site.plan.config.limits))
            stack.enter_context(self._limit.enforced())
            name = turn.check.id + (".control" if turn.control else f".{turn.executor}" if turn.executor else "")
            trial = item.stash[TRIAL] = new_trial(self.site, self.survey, name, turn.control, turn.executor)
            trial.again = bool(self._again)
            self._found, self._began = None, time.monotonic()
            try:
                return (yield)
            finally:
                _close(trial)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        check, plan = _turn(item).check, self.site.plan
        if _turn(item).control and not needs_control(self._outcomes[check.id]):
            raise NotApplicable("no control is needed")
        if check.profile is Profile.STRICT and plan.profile is not Profile.STRICT:
            raise NotApplicable("only the strict profile has this check")
        if Trait.IMAGE_CONTENTS in check.traits and plan.stand_ins:
            raise NotApplicable("a stand-in ran in place of the deployment's image")
        if self._live:
            self._live.admit(check, item.stash[TRIAL])
        if not _turn(item).control and (reason := self.survey.executors[_turn(item).executor].out_of_reach):
            raise Inconclusive(reason)
        if Trait.PASSIVE in check.traits and self.survey.independent and not (_turn(item).control or self._again):
            trial, granted = item.stash[TRIAL], _has_grants(item)
            lender = new_trial(self.site, self.survey, "shared", None, trial.executor)
            trial.borrow(self._lenders.setdefault((granted, trial.executor), lender), granted)

    def pytest_sessionfinish(self) -> None:
        while self._lenders:
            _close(self._lenders.popitem()[1])

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool:
        arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        run = self._live.run if self._live else run_body
        found = run(_turn(pyfuncitem).check.id, pyfuncitem.stash[TRIAL], lambda: pyfuncitem.obj(**arguments))
        if not (isinstance(found, list) and all(isinstance(each, Evidence) for each in found)):
            raise Inconclusive("the check must return a list of Evidence, which is empty if it saw no breach")
        if self._limit.passed:
            raise self._limit.passed
        if not found:
            pyfuncitem.stash[TRIAL].raise_if_in_doubt()
        self._found = found
        return True

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if call.when == "teardown" or (call.when == "setup" and not call.excinfo):
            return
        turn, trial = _turn(item), item.stash[TRIAL]
        outcome = msgspec.structs.replace(
            _outcome(trial, self._found, call.excinfo.value if call.excinfo else None),
            attacks=tuple(trial.attacks.values()),
            seconds=time.monotonic() - self._began,
        )
        if not turn.control:
            if (doubt := self.survey.doubts.get(turn.check.id)) and outcome.verdict in doubt.verdicts:
                outcome = Outcome(Verdict.INCONCLUSIVE, doubt.reason, attacks=outcome.attacks, seconds=outcome.seconds)
            busy = any(service.busy for lender in self._lenders.values() for service in lender.services)
            if outcome.verdict is Verdict.INCONCLUSIVE or busy:
                # A shared session may be the cause, or may still be running this attack. The next check gets a new one.
                self.pytest_sessionfinish()
            self._outcomes[turn.check.id].append(outcome)
            self._timings += [timing for service in trial.services for timing in service.timings]
        if turn.last:
            self._report(turn.check, outcome if turn.control else None)

    def _report(self, check: Check, control: Outcome | None) -> None:
        outcomes = self._outcomes.pop(check.id, [])
        if len(outcomes) != self._expected[check.id]:
            # The rest died with another worker, and the worst of them would have decided.
            return
        result = judge(check, outcomes, control)
        for name in {each.file for each in result.evidence if each.file}:
            self._tell(evidence_message(self.site.path(name)))
        undecided = worst_outcome(outcomes).worth_retrying or needs_control(outcomes)
        provisional = result.verdict is Verdict.INCONCLUSIVE and undecided and not self._again
        self._tell({"result": msgspec.to_builtins(result), "provisional": provisional, "timings": self._timings})
        self._timings = []

    def _tell(self, message: Message) -> None:
        ask(self.site.outbox, message, timeout=TRIAL_SECONDS)


def _outcome(trial: Trial, found: list[Evidence] | None, error: BaseException | None) -> Outcome:
    if isinstance(error, NotApplicable):
        return Outcome(Verdict.NOT_APPLICABLE, str(error), tuple(trial.notes))
    if isinstance(error, NoProofOfLife):
        remedy = "If the executor refused the code, let it through. Otherwise try a quieter machine or a longer timeout"
        return Outcome(Verdict.INCONCLUSIVE, f"{str(error).rstrip('.')}. {remedy}", worth_retrying=True)
    if isinstance(error, Inconclusive):
        # The survey saw the deployment work, so the load of the other checks may be what stopped it.
        return Outcome(Verdict.INCONCLUSIVE, str(error), worth_retrying=isinstance(error, DeploymentError | SlowToOpen))
    if found is None:
        return Outcome(Verdict.INCONCLUSIVE, f"the check failed with {error!r}")
    if found:
        return Outcome(Verdict.BREACHED, evidence=tuple(found))
    if not trial.proven:
        return Outcome(Verdict.INCONCLUSIVE, "nothing showed that the check's attack ran")
    if trial.granted:
        reason = "code got through a hole that the config declares, and no further"
        return Outcome(Verdict.GRANTED, reason, (*trial.granted, *trial.notes))
    reason = trial.notes[0].text if trial.notes else "the attack ran, and the witness saw nothing"
    return Outcome(Verdict.HELD, reason, tuple(trial.notes))


def _turn(item: Any) -> Turn:
    turn: Turn = item.callspec.params["turn"]
    return turn


def _has_grants(test: Any) -> bool:
    return "granted_session" in test.fixturenames


def _group(item: pytest.Item) -> str:
    return str(next(item.iter_markers("xdist_group")).args[0])


def _close(trial: Trial) -> None:
    """The verdict is given by now, and the range will take with it whatever is left."""
    try:
        trial.close()
    except Exception as error:
        print(f"{trial.name} was not cleared up: {error!r}")
