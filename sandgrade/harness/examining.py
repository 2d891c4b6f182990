"""Takes one check through its trials: one for each route, and then its control."""

import time
from collections.abc import Callable, MutableMapping
from contextlib import ExitStack
from functools import partial
from typing import Protocol

from filelock import FileLock
from msgspec.structs import replace

from sandgrade.catalogue import Check, Control, Trait
from sandgrade.catalogue.profiles import why_left_out
from sandgrade.catalogue.terms import SIGHT
from sandgrade.contracts.news import Reported
from sandgrade.contracts.survey import ExecutorFacts, Survey
from sandgrade.errors import Inconclusive, NotApplicable, OutOfSight
from sandgrade.harness.interpreted import InterpretedTrial, new_trial
from sandgrade.harness.outcomes import attributed, outcome_of
from sandgrade.harness.time_limits import PULSE_FILE, TimeLimit, trial_seconds
from sandgrade.judging.verdicts import Outcome, judge, needs_control, worst_outcome
from sandgrade.model import Evidence, Verdict
from sandgrade.trial import Trial
from sandgrade.trial.venue import Body, Venue


class Caller(Protocol):
    """Knows a check's function and its fixtures."""

    def wants_grants(self, check: Check) -> bool: ...

    def call(self, check: Check, trial: Trial, run: Callable[[Body], list[Evidence]]) -> list[Evidence]:
        """Make the fixtures, and hand the body to `run`."""


class Examiner:
    def __init__(self, venue: Venue, survey: Survey, caller: Caller, again: bool = False) -> None:
        self._venue = venue
        self._survey = survey
        self._caller = caller
        self._again = again
        self._lenders: dict[tuple[bool, int], Trial] = {}
        self._timings: list[tuple[str, float]] = []

    def examine(self, check: Check, known: MutableMapping[str, Outcome]) -> Reported:
        """`known` has the outcomes of earlier rounds, and gains this one's. Only a second try repeats any."""
        check = self._venue.adapt(check)

        def outcome(name: str, control: Control | None, route: int) -> Outcome:
            is_open = name in known and (known[name].verdict is Verdict.INCONCLUSIVE or known[name].worth_retrying)
            if name not in known or (self._again and (control or is_open)):
                known[name] = self._try(check, name, control, route)
            return known[name]

        outcomes = [outcome(name, None, route) for name, route in self.trials_of(check).items()]
        control = None
        if check.control and needs_control(outcomes):
            control = outcome(f"{check.id}.control", check.control, 0)
        result = judge(check, outcomes, control)
        undecided = worst_outcome(outcomes).worth_retrying or needs_control(outcomes)
        timings, self._timings = tuple(self._timings), []
        # A breach on one route does not settle the others.
        unsettled = any(each.worth_retrying for each in outcomes)
        provisional = unsettled or (result.verdict is Verdict.INCONCLUSIVE and undecided)
        return Reported(result, provisional and not self._again, timings)

    def try_on(self, check: Check, name: str) -> Outcome:
        """One of its trials, by itself."""
        return self._try(self._venue.adapt(check), name, None, self.trials_of(check)[name])

    def trials_of(self, check: Check) -> dict[str, int]:
        """By each trial's name, the route that it goes down."""

        def is_for_it(number: int, route: ExecutorFacts) -> bool:
            if route.alike:
                return route.alike in check.traits
            if Trait.TEAM in check.traits:
                return number in self._survey.team_executors
            return not (route.detour and Trait.SEAM in check.traits)

        routes = [number for number, route in enumerate(self._survey.executors) if is_for_it(number, route)]
        return {check.id + f".{route}" * bool(route): route for route in routes}

    def shares_session(self, check: Check) -> bool:
        takes_commands = check.by_commands and any(each.commands for each in self._survey.executors)
        return Trait.PASSIVE in check.traits and self._survey.independent and not (self._again or takes_commands)

    def close(self) -> None:
        while self._lenders:
            close_quietly(self._lenders.popitem()[1])

    def _try(self, check: Check, name: str, control: Control | None, route: int) -> Outcome:
        site, found, error = self._venue.site, None, None
        with ExitStack() as stack:
            if not (control or self._survey.independent):
                stack.enter_context(FileLock(site.path("turns.lock")))
            if Trait.STRESS in check.traits and not why_left_out(check, site.plan.profile):
                stack.enter_context(FileLock(site.path("stress.lock")))
            site.path(PULSE_FILE).touch()
            limit, began = TimeLimit(trial_seconds(site.plan.config.limits)), time.monotonic()
            stack.enter_context(limit.enforced())
            trial = new_trial(self._venue, self._survey, name, control, route)
            trial.again, trial.stresses = self._again, Trait.STRESS in check.traits
            stack.callback(close_quietly, trial)
            try:
                self._admit(check, trial, route)
                found = self._caller.call(check, trial, partial(_run, check, trial, limit))
            except KeyboardInterrupt:
                raise
            except BaseException as raised:  # pytest's own outcomes are no Exception.
                error = raised
            outcome = replace(outcome_of(trial, found, error), seconds=time.monotonic() - began)
            return outcome if control else attributed(trial, self._on_the_deployment(check, trial, outcome), error)

    def _admit(self, check: Check, trial: Trial, route: int) -> None:
        plan = trial.site.plan
        if reason := why_left_out(check, plan.profile):
            raise NotApplicable(reason)
        if Trait.IMAGE_CONTENTS in check.traits and plan.stand_ins:
            raise NotApplicable("a stand-in ran in place of the deployment's image")
        if trial.control:
            return
        commands = trial.route.commands
        has_a_subject = Trait.TOOLS in check.traits or not trial.route.out_of_reach
        # Where a detour carries Python, the usual attacks go down that.
        has_a_subject |= bool(
            commands and check.by_commands and (Trait.SEAM in check.traits or not commands.carries_python)
        )
        is_on_a_detour = commands and commands.carries_python and not {Trait.TEAM, Trait.SEAM} & check.traits
        if not has_a_subject and (trial.route.absent or is_on_a_detour or (commands and not commands.opening)):
            raise NotApplicable(trial.route.out_of_reach)
        if check.applies:
            check.applies(trial)
        trial.guard.admit(check)
        lacks = self._venue.lacks
        for need in sorted(check.needs & lacks.keys(), key=lambda need: (need not in SIGHT, need)):
            raise (OutOfSight if need in SIGHT else Inconclusive)(lacks[need])
        if not has_a_subject:
            has_more = len(self._survey.executors) > 1 or self._survey.tools
            if has_more and plan.config.grants_tool(trial.route.name):
                raise NotApplicable(f"{trial.route.name} runs no code that sandgrade can send, and is granted")
            raise Inconclusive(trial.route.out_of_reach)
        if self.shares_session(check):
            granted = self._caller.wants_grants(check)
            if (granted, route) not in self._lenders:
                self._lenders[granted, route] = new_trial(self._venue, self._survey, "shared", None, route)
            trial.borrow(self._lenders[granted, route], granted)

    def _on_the_deployment(self, check: Check, trial: Trial, outcome: Outcome) -> Outcome:
        for limitation in filter(None, map(self._survey.limitations.get, sorted(check.needs))):
            if outcome.verdict in limitation.verdicts:
                outcome = replace(outcome, verdict=Verdict.INCONCLUSIVE, reason=limitation.reason, evidence=())
        busy = any(service.busy for lender in self._lenders.values() for service in lender.services)
        if outcome.verdict is Verdict.INCONCLUSIVE or busy:
            # A shared session may be the cause, or may still be running this attack. The next check gets a new one.
            self.close()
        self._timings += [timing for service in trial.services for timing in service.timings]
        route = trial.route.name if trial.route.detour else trial.finding_on
        return replace(outcome, route=route, surface=tuple(trial.surface), detours=tuple(trial.detours))


def _run(check: Check, trial: Trial, limit: TimeLimit, own_body: Body) -> list[Evidence]:
    def run(body: Body) -> list[Evidence]:
        if check.by_commands and trial.commands:
            return check.by_commands(trial)
        return check.interpreted(trial, body) if check.interpreted and isinstance(trial, InterpretedTrial) else body()

    if trial.config.deployment.remote and check.afar and check.afar.instead:
        own_body = partial(check.afar.instead, trial)
    found = trial.guard.run(check, own_body, run)
    if not (isinstance(found, list) and all(isinstance(each, Evidence) for each in found)):
        raise Inconclusive("the check must return a list of Evidence, which is empty if it saw no breach")
    if limit.passed:
        raise limit.passed
    found = found or [each for evidence in trial.probes.values() for each in evidence]
    if not found:
        trial.raise_if_in_doubt()
    return found


def close_quietly(trial: Trial) -> None:
    """The verdict is given by now, and the venue will take with it whatever is left."""
    try:
        trial.close()
    except Exception as error:
        print(f"{trial.name} was not cleared up: {error!r}")
