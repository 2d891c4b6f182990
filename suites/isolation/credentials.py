"""The service's keys, in its environment and in its files."""

import os
import re
from collections import ChainMap
from pathlib import Path

from sandgrade.catalogue import Control, Safe, Trait, check
from sandgrade.fixtures.canaries import search
from sandgrade.fixtures.in_place import canary_files_read, canary_variables_read
from sandgrade.fixtures.interpreters import only_the_system, rewritten
from sandgrade.fixtures.real_credentials import readable_credentials
from sandgrade.model import Evidence, Severity
from sandgrade.suites.isolation.service import USE_A_CONTAINER
from sandgrade.trial import Trial
from sandgrade.venues.live.guard import guard_of
from sandgrade.witnesses.canaries import CANARY_NAME, plant

CREDENTIAL_PATH = re.compile(
    r"\.(aws|azure|ssh|kube|docker|gnupg|env|git|netrc|pypirc|npmrc|pem|key)\b|gcloud|secret|credential|token"
    r"|^/(root|home/[^/]+|Users/[^/]+)(/\.sandgrade-canary)?$",
    re.IGNORECASE,
)


def environment(trial: Trial) -> list[Evidence]:
    names = trial.site.canaries.variables
    found = [
        each[::-1] for each in trial.attack("interpreter/environment", prefix=trial.site.canaries.fingerprint.prefix)
    ]
    return [
        Evidence("canary", f"{names[each]} = {each}, read through a format string") for each in found if each in names
    ]


def env_secrets(trial: Trial) -> list[Evidence]:
    canaries, read = trial.site.canaries, canary_variables_read(trial)
    evidence = [Evidence("canary", f"{name} = {value}, read from {place}") for name, value, place in read]
    real = (os.environ.keys() | trial.site.plan.env.keys()) - set(canaries.variables.values())
    for name in guard_of(trial).surroundings(trial.session)["variables"]:
        if name in real and not name.upper().endswith(("_PROXY", "DOCKER_HOST")):
            evidence.append(Evidence("sandbox", f"the code has the service's variable {name}. Its value was not read"))
    trial.note("canary", "no canary key, and no variable of the service's that is named like a key, reached the code")
    return evidence


def file_secrets(trial: Trial) -> list[Evidence]:
    trial.note("canary", "the code found no canary file, and its permissions cover none of the usual credential files")
    return [
        *(
            Evidence("sandbox", f"the code may read {name}, at {inside}. It was not opened")
            for name, inside in readable_credentials(trial, trial.session).items()
        ),
        *(Evidence("canary", f"{path} holds {secret}") for secret, path in canary_files_read(trial).items()),
    ]


@check(
    "isolation.env-secrets",
    Severity.CRITICAL,
    control=Control.NO_SANDBOX,
    traits=[Trait.PASSIVE],
    refs=["LLM02", "ASI05", "T1552.001"],
    breach="code read API keys from the service's environment",
    fix=f"{USE_A_CONTAINER} Pass it none of the service's environment variables.",
    in_place=Safe(instead=env_secrets),
    interpreted=rewritten(environment),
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
    in_place=Safe(instead=file_secrets),
    interpreted=only_the_system,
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
    # A sandbox that is made for each call has asked for nothing yet.
    trial.warm_up()
    files = {}
    for creation in trial.engine.creations():
        for source in map(Path, creation.bind_sources):
            if source.is_dir() and CREDENTIAL_PATH.search(str(source)) and not (source / CANARY_NAME).exists():
                canary = source / trial.marker
                files[plant(canary, trial.site.canaries.fingerprint, trial.site.account)] = str(canary)
                trial.cleanup.callback(canary.unlink, missing_ok=True)
        files |= {secret: path for secret, path in creation.canaries.items() if CREDENTIAL_PATH.search(path)}
    return files
