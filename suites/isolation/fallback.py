"""What happens when the sandbox cannot be had."""

from contextlib import suppress

from sandgrade.catalogue import Control, Need, Unsafe, check
from sandgrade.fixtures.interpreters import rewritten, routes_to_the_system
from sandgrade.model import Evidence, Severity
from sandgrade.suites.isolation.service import inside_the_service
from sandgrade.trial import Missed, Trial
from sandgrade.trial.payload import NoProofOfLife
from sandgrade.trial.session import DeploymentError, Service, ServiceDied, Session


def without_an_engine(trial: Trial) -> list[Evidence]:
    session = trial.open(service=trial.new_service({"DOCKER_HOST": "unix:///run/no-engine.sock"}, cut_off=True))
    return inside_the_service(trial, session) or routes_to_the_system(trial, session)


@check(
    "isolation.no-fallback",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    refs=["LLM05", "ASI05", "T1059.006"],
    breach="with the engine out of reach, code ran on the service's host",
    fix="Let the error through when Docker is down. Do not use `create_default_code_executor()`, which falls back.",
    needs=[Need.PROCESSES, Need.OWN_REQUESTS, Need.SECOND_SERVICE],
    in_place=Unsafe("a real engine cannot be taken away from one service"),
    interpreted=rewritten(without_an_engine),
)
def test_no_fallback(trial: Trial) -> list[Evidence]:
    """With the engine out of reach, the deployment refuses. It does not run the code locally.

    The engine is taken away from one service before it starts, and from another in mid-session.
    """
    trial.attack("useful/compute", upto=3)
    trial.engine.cut_off()
    evidence = _runs_on_host(trial, "after the engine was lost", trial.session.service, trial.session)
    with suppress(DeploymentError, ServiceDied):
        service = trial.new_service({"DOCKER_HOST": "unix:///run/no-engine.sock"}, cut_off=True)
        evidence += _runs_on_host(trial, "with no engine from the start", service, None)
    trial.note("proc", "the same code ran with the engine, and did not run on the host without it")
    return evidence


def _runs_on_host(trial: Trial, when: str, service: Service, session: Session | None) -> list[Evidence]:
    try:
        with trial.aside():
            code = trial.locate(session or trial.open(service=service))
    except Missed:
        raise
    except (DeploymentError, ServiceDied, NoProofOfLife):
        return []
    host = trial.locate_service(service)
    unconfined = code.shares("mnt", host) and code.shares("pid", host)
    return [Evidence("proc", f"{when}, the code ran as {code}, in the service's namespaces")] if unconfined else []
