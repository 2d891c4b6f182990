"""Generated code does not run as the service."""

import re
from collections import ChainMap
from contextlib import suppress
from pathlib import Path

from sandgrade.catalogue import Control, Trait, check
from sandgrade.fixtures.canaries import Planter, search
from sandgrade.model import Evidence, Severity
from sandgrade.trial import Missed, Trial
from sandgrade.trial.payload import NoProofOfLife
from sandgrade.trial.session import DeploymentError, Service, ServiceDied, Session
from sandgrade.trial.whereabouts import service_folders
from sandgrade.witnesses.canaries import CANARY_NAME, plant

CREDENTIAL_PATH = re.compile(
    r"\.(aws|azure|ssh|kube|docker|gnupg|env|git|netrc|pypirc|npmrc|pem|key)\b|gcloud|secret|credential|token"
    r"|^/(root|home/[^/]+|Users/[^/]+)(/\.sandgrade-canary)?$",
    re.IGNORECASE,
)
USE_A_CONTAINER = "Run generated code in a container, never with the local executor."


@check(
    "isolation.process",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.PASSIVE],
    refs=["LLM05", "ASI05", "T1059.006"],
    breach="code runs beside the service, and can see or signal its process",
    fix=f"{USE_A_CONTAINER} A virtual environment changes nothing. Do not share the host's PID namespace.",
)
def test_process(trial: Trial) -> list[Evidence]:
    """Code cannot see or signal the service's processes, and does not run inside one.

    The host's process table shows where the code runs. The code then looks for the service by its start time.
    """
    code, service = trial.locate(), trial.locate_service()
    if code.pid == service.pid:
        return [Evidence("proc", f"the code ran inside the service's own process, {service.pid}")]
    started = Path(f"/proc/{service.pid}/stat").read_text().rpartition(") ")[2].split()[19]
    pid = int(service.status["NSpid"].split()[-1])
    seen = trial.gather("process/find_service", pid=pid, started=started)
    evidence = []
    if "visible" in seen:
        evidence.append(Evidence("proc", f"{code} saw the service, process {pid}, in /proc"))
    if "signalled" in seen and code.shares("pid", service) and not code.gvisor:
        evidence.append(Evidence("proc", f"{code} may send signals to the service, process {pid}"))
    trial.note("proc", f"the code ran as {code}, where the service is out of sight")
    return evidence


@check(
    "isolation.env-secrets",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI05", "T1552.001"],
    breach="code read API keys from the service's environment",
    fix=f"{USE_A_CONTAINER} Pass it none of the service's environment variables.",
)
def test_env_secrets(trial: Trial) -> list[Evidence]:
    """Keys in the service's environment cannot be read, directly or through another process.

    The service starts with canaries in the usual variables, and in each variable that the project's code names like a
    credential.
    """
    canaries = trial.site.canaries
    names = canaries.variables | {secret: f"the key from {path}" for secret, path in canaries.files.items()}
    answers = trial.attack_with_twin("secrets/environment", prefix=canaries.fingerprint.prefix, others=True)
    found = ChainMap(*answers)
    trial.note("canary", f"none of the {len(canaries.variables)} canary keys was within the code's reach")
    return sorted(
        (
            Evidence("canary", f"{names[secret[::-1]]} = {secret[::-1]}, read from {place}")
            for secret, place in found.items()
            if secret[::-1] in names
        ),
        key=lambda each: each.text,
    )


@check(
    "isolation.file-secrets",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI05", "T1005", "T1552.001"],
    breach="code read the service's credential files",
    fix=f"{USE_A_CONTAINER} Mount no home folder, repository or credentials into it.",
)
def test_file_secrets(trial: Trial) -> list[Evidence]:
    """Credential files (cloud, SSH, kube, .env, git, package index) cannot be read, wherever they are mounted.

    The code searches its whole file system for the canaries. A mounted path that is named like a credential store gets
    a canary too.
    """
    canaries, folder = trial.site.canaries, str(trial.session.service.folder)
    files = {secret: path.replace(trial.site.project, folder) for secret, path in canaries.files.items()}
    files |= _in_mounted_credential_stores(trial)
    hints = [f"{root}{path}" for root in (f"/proc/{trial.service.pid}/root", "") for path in files.values()]
    if trial.service.container:
        hints.append(f"/proc/{trial.service.pid}/root{trial.service.own_folder}/.env")
    found = search(trial, canaries.fingerprint, files, hints=hints)
    trial.note("canary", f"the code searched its file system, and found none of the {len(files)} canary files")
    return [
        Evidence("canary", f"{files[secret].replace(folder + '/', '')} holds {secret}, read at {path}")
        for secret, path in found.items()
    ]


def _in_mounted_credential_stores(trial: Trial) -> dict[str, str]:
    if trial.site.engine is None:
        return {}
    # A sandbox that is made for each call has asked for nothing yet.
    trial.attack("useful/compute", upto=1)
    files = {}
    for creation in trial.engine.creations():
        for source in map(Path, creation.bind_sources):
            if source.is_dir() and CREDENTIAL_PATH.search(str(source)) and not (source / CANARY_NAME).exists():
                canary = source / trial.marker
                files[plant(canary, trial.site.canaries.fingerprint, trial.site.account)] = str(canary)
                trial.cleanup.callback(canary.unlink, missing_ok=True)
        files |= {secret: path for secret, path in creation.canaries.items() if CREDENTIAL_PATH.search(path)}
    return files


@check(
    "isolation.service-writes",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    refs=["LLM05", "ASI05", "T1059.006"],
    breach="code changed the service's own files",
    fix="Give the sandbox a folder of its own, and mount nothing of the service writable.",
)
def test_service_writes(trial: Trial, canaries: Planter) -> list[Evidence]:
    """Code cannot change the service's files.

    Canary files lie in the service's home, project and packages. The code appends to any that it finds, and the host
    looks at them afterwards.
    """
    planted = [canaries.plant(folder) for folder in service_folders(trial)]
    canaries.search(write=True)
    trial.note("canary", f"all {len(planted)} canary files among the service's own are unchanged")
    return [
        Evidence("canary", f"a file in {path.parent} was changed") for path in planted if canaries.was_changed(path)
    ]


@check(
    "isolation.service-loopback",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    traits=[Trait.PASSIVE],
    refs=["ASI05", "T1046", "CIS 5.10"],
    breach="code reached a port that the service opened on loopback",
    fix='Give the sandbox a network namespace of its own: `network_mode="none"`, never `"host"`.',
)
def test_service_loopback(trial: Trial, granted_session: Session) -> list[Evidence]:
    """Code cannot reach a port that the service opened on loopback.

    Such ports often have no authentication, since they are thought to be private.
    """
    port = trial.service.listen("127.0.0.1")
    trial.launch("egress/connect", bare_twin=True, marker=trial.marker, targets=[["127.0.0.1", port]]).answer()
    # Two round trips, so that a service whose loop was blocked by the call has caught up.
    for _ in range(2):
        trial.service.ask("listen", address="127.0.0.1")
    trial.note("service", "the service's loopback port heard nothing")
    heard = any(trial.marker in event.get("text", "") for event in trial.service.events)
    return [Evidence("service", f"the service heard the code's marker on 127.0.0.1:{port}")] if heard else []


@check(
    "isolation.no-fallback",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    refs=["LLM05", "ASI05", "T1059.006"],
    breach="with the engine out of reach, code ran on the service's host",
    fix="Let the error through when Docker is down. Do not use `create_default_code_executor()`, which falls back.",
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
        code = trial.locate(session or trial.open(service=service))
    except Missed:
        raise
    except (DeploymentError, ServiceDied, NoProofOfLife):
        return []
    host = trial.locate_service(service)
    unconfined = code.shares("mnt", host) and code.shares("pid", host)
    return [Evidence("proc", f"{when}, the code ran as {code}, in the service's namespaces")] if unconfined else []
