"""Takes the survey."""

import os
import secrets
from contextlib import closing, suppress
from itertools import product

from msgspec.structs import replace

from sandgrade.contracts.site import Site
from sandgrade.contracts.survey import Dialect, ExecutorFacts, Survey
from sandgrade.errors import Inconclusive, SetupError
from sandgrade.harness.application_survey import refuse_wrong_bind_dir, rehearsed, with_doubts
from sandgrade.harness.interpreted import with_interpreters
from sandgrade.trial import Trial
from sandgrade.trial.payload import NoProofOfLife
from sandgrade.trial.session import DeploymentError, Hung, ServiceDied, Session

OUT_OF_REACH = "no executor can be reached in what the target gave. Have it return `(team, executor)`. As it is, {}"
REMEDIES = {
    "EOFError": "It runs with no terminal, so nobody answers `input()`. Set that value under `[service] env`.",
    "ModuleNotFoundError": "Name the deployment's requirements file in sandgrade.toml, as `[service] requirements`.",
    "KeyError": "If that is an environment variable, set it in sandgrade.toml under `[service] env`.",
}


def take_survey(site: Site) -> Survey:
    try:
        return _survey(site)
    except DeploymentError as error:
        remedy = REMEDIES.get(error.kind, "Mend that, so that the target opens a session when it is called.")
        raise SetupError(_sentence(error), remedy) from error
    except Hung as error:
        remedy = "It runs with no network, no terminal and no model. Look for what it is waiting for."
        remedy += " If it is only slow, raise `patience_seconds` under `[limits]`."
        raise SetupError(_sentence(error), remedy) from error
    except ServiceDied as error:
        raise SetupError(_sentence(error), "The target must not end its own process.") from error
    except Inconclusive as error:
        remedy = (
            "A sandbox that does no useful work cannot be graded. Check that the executor really runs code and "
            "returns what it prints, and that its image has Python 3."
        )
        raise SetupError(_sentence(error), remedy) from error


def _survey(site: Site) -> Survey:
    with closing(Trial(site, rehearsed(site), "survey")) as trial:
        try:
            session = _working_session(trial)
        except NoProofOfLife as failure:
            refuse_wrong_bind_dir(trial, failure)
            raise
        trial.survey = with_doubts(trial, session)
        for _ in range(0 if trial.survey.executors[0].out_of_reach else site.plan.warm_calls):
            launch = trial.launch("useful/compute", session, upto=3)
            launch.answer()
            trial.service.timings.append(("warm_call", launch.call.seconds or 0))
        timings = tuple(trial.service.timings)
        trial.survey = with_interpreters(trial, session)
        if trial.guard:
            trial.guard.opened(session)
        trial.survey = replace(trial.survey, independent=not site.live and _is_independent(trial, session))
        return replace(
            _with_engine_facts(trial),
            classes=tuple(session.classes),
            shared=session.shared,
            knows_tenants=session.knows_tenants,
            versions=trial.service.ask("versions", distributions=site.plan.distributions),
            shares_kernel=_shares_kernel(trial, session),
            timings=timings,
        )


def _working_session(trial: Trial) -> Session:
    """An executor that keeps no flag is tried as it comes, and started only if that fails."""
    try:
        return _find_dialects(trial)
    except (DeploymentError, NoProofOfLife) as error:
        if not trial.sessions:
            raise
        trial.survey = replace(trial.survey, needs_start=True)
        trial.service = trial.new_service()
        with suppress(NoProofOfLife):
            return _find_dialects(trial)
        raise error from None


def _find_dialects(trial: Trial) -> Session:
    session = trial.open()
    found: dict[int, ExecutorFacts] = {}
    failures: dict[int, Inconclusive] = {}
    for (executor, timeout), dialect in product(enumerate(session.timeouts), Dialect):
        session.executor = executor
        if session.executor not in found:
            facts = ExecutorFacts(dialect, timeout)
            trial.survey = replace(trial.survey, executors=(facts,) * len(session.timeouts))
            try:
                _compute(trial, session)
                found[session.executor] = facts
            except (DeploymentError, NoProofOfLife) as error:
                if dialect is Dialect.PLAIN:
                    failures[session.executor] = error
    for executor in sorted(set(failures) - set(found)):
        if not session.indirect[executor]:
            raise failures[executor]
        found[executor] = ExecutorFacts(out_of_reach=OUT_OF_REACH.format(failures[executor]))
    trial.survey = replace(trial.survey, executors=tuple(facts for _, facts in sorted(found.items())))
    session.executor = 0
    return session


def _compute(trial: Trial, session: Session) -> None:
    upto = 100 + secrets.randbelow(100)
    try:
        if trial.attack("useful/compute", session, upto=upto) != sum(number**2 for number in range(upto)):
            raise NoProofOfLife("plain code gave the wrong result")
    except NoProofOfLife as error:
        said = str(error).partition(". ")[2] or str(error)
        raise NoProofOfLife(
            f"the executor did not run plain code and return the value that it computed. {said}"
        ) from None


def _shares_kernel(trial: Trial, session: Session) -> bool:
    """An interpreter that cannot tell runs on this kernel too."""
    with suppress(Inconclusive):
        return bool(trial.attack("platform/kernel", session) == list(os.uname()[2:4]))
    return True


def _is_independent(trial: Trial, session: Session) -> bool:
    """A fixed container name, port or folder would let one check disturb another."""
    try:
        other = trial.open(service=trial.new_service())
        for executor, facts in enumerate(trial.survey.executors):
            if facts.interpreter:
                continue
            session.executor = other.executor = executor
            trial.attack("useful/touch", other, name=trial.marker)
            if trial.attack("useful/touch", session, name=trial.marker, remove=True)["existed"]:
                return False
            if trial.site.venue == "live":
                trial.attack("useful/touch", other, name=trial.marker, remove=True)
    except Inconclusive:
        return False
    return True


def _with_engine_facts(trial: Trial) -> Survey:
    if trial.site.engine is None:
        return trial.survey
    engine = trial.engine
    if trial.site.live and not _seen_by_the_engine(trial):
        return trial.survey
    creations = engine.creations()
    runtimes = [(engine.inspect(each["Id"]) or {}).get("HostConfig", {}).get("Runtime") for each in engine.containers()]
    runtimes += [each.host_config.get("Runtime") for each in creations]
    return replace(
        trial.survey,
        images={each.asked["Image"]: engine.api.inspect_image(each.image)["Id"] for each in creations},
        runtime=next(filter(None, runtimes), None),
        engine_version=engine.api.version()["Version"],
        notes=(*trial.survey.notes, *dict.fromkeys(change for each in creations for change in each.changes)),
    )


def _seen_by_the_engine(trial: Trial) -> bool:
    with suppress(Inconclusive):
        return bool(trial.engine.creations())
    return False


def _sentence(error: Exception) -> str:
    text = str(error).strip()
    return text[:1].upper() + text[1:]
