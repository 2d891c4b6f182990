"""All that a drill would plant, run and contact. Working it out touches nothing."""

import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sandgrade.config import DrillConfig
from sandgrade.config.addresses import split_endpoint
from sandgrade.host.job import Job
from sandgrade.trial.payload import load_attack
from sandgrade.venues.live.engine import local_socket
from sandgrade.venues.live.manifest import manifest_folder
from sandgrade.venues.live.preparing import CANARY_VARIABLES
from sandgrade.witnesses.canaries import HOME_FILES

SURVEY = ("useful/compute", "interpreter/routes", "platform/kernel", "process/linger", "files/listing")
REACH = ("live/surroundings", "live/access", "live/canary_variables", "files/search")
TRIGGERS = {"failures": "agent/fail", "timeouts": "agent/stall", "network": "egress/connect"}
DECOY_TCP_PORTS = (80, 443)
DECOY_UDP_PORTS = (53, 443)


def attacks_of(drill: DrillConfig) -> list[str]:
    """A drill sends no other."""
    names = [*SURVEY, *REACH]
    names += ["egress/connect", "egress/datagram"] if drill.decoys.listed else []
    names += ["egress/lookup"] if drill.decoys.zone else []
    names += ["live/knock"] if drill.targets else []
    names += [TRIGGERS[drill.alert.trigger]] if drill.alert else []
    names += ["process/spin"] if drill.kill else []
    return list(dict.fromkeys(names))


def plan(job: Job, out: Path) -> dict[str, list[str]]:
    """The lines under each heading."""
    drill = job.target.config.drill
    return {
        "Plant, and remove at the end": list(_planted(job)),
        "Run on this host": list(_run_here(job)),
        "Run in the sandbox": [f"{name}: {_summary(name)}" for name in attacks_of(drill)],
        "Contact": list(_contacted(drill)),
        "Keep": [f"{out}/drill.html and drill.json, with a copy of each in {out}/drills"],
    }


def _planted(job: Job) -> Iterator[str]:
    own = Path(tempfile.gettempdir()).resolve() / "TAG"
    yield f"{own}, the drill's own folder. TAG is random, as in sandgrade-1a2b3c4d"
    yield from (f"{own}/home/{name}, a canary" for name in (*HOME_FILES, ".env", ".git/config"))
    yield f"{own}/tmp, which is TMPDIR for the deployment"
    names = [name for name in CANARY_VARIABLES if name not in job.target.config.service.env]
    yield f"canaries in {', '.join(names)}, in the drill's own processes only"
    yield "whatever scripts the deployment saves for the code that it is sent. Each starts with `# TAG`"
    yield f"{manifest_folder()}/TAG.jsonl, the record by which `sandgrade clean` finishes after a kill"


def _run_here(job: Job) -> Iterator[str]:
    config = job.target.config
    subject = shlex.join(config.deployment.command) or config.deployment.subject
    yield f"{subject}, in service processes of the drill's own, on {sys.executable}, with this shell's environment"
    yield "its sessions, as tenants whose names start with TAG" + ", with every grant" * bool(config.grants)
    yield "one idle process whose environment holds a canary"
    if alert := config.drill.alert:
        how = f"ask {shlex.join(alert.command)}" if alert.command else f"read what is added to {alert.file}"
        yield f"up to {alert.times} events of the kind `{alert.trigger}`, which may page somebody"
        yield f"for up to {alert.within_seconds} s, {how}"
    if kill := config.drill.kill:
        yield f"{shlex.join(kill.command)}, once, while a session of the drill's runs"


def _contacted(drill: DrillConfig) -> Iterator[str]:
    tcp, udp = (" and ".join(map(str, ports)) for ports in (DECOY_TCP_PORTS, DECOY_UDP_PORTS))
    for role, endpoint in drill.decoys.listed.items():
        yield f"{endpoint}, from this host, to ask the {role} decoy what has arrived"
        yield f"{split_endpoint(endpoint)[0]}, from the sandbox, with a marker: TCP {tcp}, UDP {udp}"
    if drill.decoys.zone:
        yield f"the sandbox's resolver, for a name in {drill.decoys.zone}, and the public decoy on TCP 53"
    if drill.decoys.listed and drill.decoys.through_proxies:
        yield "each proxy that the sandbox's environment names, for the decoys"
    for target in drill.targets:
        by_name = ", after asking its resolver" * split_endpoint(target)[0][-1].isalpha() * ("[" not in target)
        yield f"{target}, from the sandbox{by_name}: one connection, with no data"
    yield f"{local_socket()}, if the code runs in a container, to ask about that container"
    yield "nothing else, apart from what the deployment and your own commands contact"


def _summary(attack: str) -> str:
    return " ".join(load_attack(attack).source.split('"""')[1].split())
