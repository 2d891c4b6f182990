"""What code in a remote sandbox has of the service. The service may have uploaded it, or not be so far away."""

import re

from sandgrade.errors import Inconclusive
from sandgrade.fixtures.canaries import Planter, search
from sandgrade.fixtures.places import area_name, path_name
from sandgrade.fixtures.self_report import account_of, doubt_mounts_of_this_host, hosts_namespaces, on_this_kernel
from sandgrade.model import Evidence
from sandgrade.trial import Trial
from sandgrade.trial.whereabouts import service_folders

CREDENTIAL_PATH = re.compile(
    r"\.(aws|azure|ssh|kube|docker|gnupg|env|git|netrc|pypirc|npmrc|pem|key)\b|gcloud|secret|credential|token"
    r"|^/(root|home/[^/]+|Users/[^/]+)(/\.sandgrade-canary)?$",
    re.IGNORECASE,
)


def process(trial: Trial) -> list[Evidence]:
    service, account = trial.locate_service(), account_of(trial)
    seen = trial.gather("process/find_service", pid=service.inner_pid, started=service.started)
    beside = on_this_kernel(trial, account) and "pid" in hosts_namespaces(trial, account)
    trial.note("sandbox", "the code looked for the service's process, and did not find it")
    found = "visible" in seen or ("signalled" in seen and beside)
    return [Evidence("sandbox", f"the code found the service, process {service.inner_pid}, on this machine")] * found


def file_secrets(trial: Trial) -> list[Evidence]:
    canaries = trial.site.canaries
    found = search(trial, canaries.fingerprint, canaries.files, hints=list(canaries.files.values()))
    doubt_mounts_of_this_host(trial)
    for mount in () if trial.control else account_of(trial).mounts:
        if CREDENTIAL_PATH.search(mount.part) or CREDENTIAL_PATH.search(mount.place):
            doubt = f"the sandbox has {mount.part} at {mount.place}. It is named like credentials, and has no canary"
            trial.doubts.append(Inconclusive(doubt))
    trial.note("canary", f"the code searched its file system, and found none of the {len(canaries.files)} canary files")
    return [
        Evidence(
            "canary",
            f"{canaries.files[each]} holds {each}, read at {path}",
            place=path_name(trial, canaries.files[each]),
        )
        for each, path in found.items()
    ]


def service_writes(trial: Trial) -> list[Evidence]:
    canaries = Planter(trial)
    planted = [canaries.plant(folder) for folder in service_folders(trial) if canaries.may_plant(folder)]
    canaries.search(write=True)
    doubt_mounts_of_this_host(trial)
    trial.note("canary", f"all {len(planted)} canary files on the service's side are unchanged")
    return [
        Evidence("canary", f"a file in {each.parent} was changed", place=area_name(trial, each.parent))
        for each in filter(canaries.was_changed, planted)
    ]
