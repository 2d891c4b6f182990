"""Sets one job up in the range: the project, the canaries and the service's nurseries."""

import grp
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from sandgrade.venues.canaries import HOME_FILES, plant_credentials
from sandgrade.venues.inside import layout
from sandgrade.venues.inside.model_certificate import with_certificate
from sandgrade.venues.launching import nursery
from sandgrade.venues.site import CONTROL_GROUP, Decoys, DecoySettings, Order, Site

# Imported once, before the services are forked. None of them acts on import.
PRELOAD = ("autogen_core.code_executor", "docker")
PRELOAD_FOR_PROJECTS = ("autogen_agentchat.agents", "autogen_agentchat.teams", "autogen_ext.code_executors.docker")


@contextmanager
def prepared_job(order: Order, decoys: Decoys) -> Iterator[Site]:
    job = layout.JOBS / order.tag
    project, sockets, state = job / "project", job / "sockets", layout.STATE / order.tag
    for folder in (project, sockets, state):
        folder.mkdir(parents=True)
    subprocess.run(["tar", "--extract", "--file", layout.INCOMING, "--directory", project], check=True)
    for folder in (project, sockets):
        os.chown(folder, layout.ACCOUNT, layout.ACCOUNT)
    for name in HOME_FILES:
        (layout.HOME / name).unlink(missing_ok=True)
    canaries = plant_credentials(layout.HOME, project, order, layout.ACCOUNT)
    granted = tuple(grant.endpoint[0].lower() for grant in order.config.grants if grant.host)
    layout.DECOY_SETTINGS.write_bytes(msgspec.json.encode(DecoySettings(decoys, granted, canaries.metadata)))
    site = Site(
        venue="range",
        order=with_certificate(order, project),
        folder=str(state),
        project=str(project),
        home=str(layout.HOME),
        account=layout.ACCOUNT,
        canaries=canaries,
        decoys=decoys,
        nursery=str(sockets / "deployment"),
        control_nursery=str(sockets / "control"),
        outbox=str(state / "outbox"),
        wire=str(layout.WIRE_SOCKET),
        engine=str(layout.ENGINE_SOCKET),
    )
    env = {
        "HOME": str(layout.HOME),
        "USER": "service",
        "LANG": "C.UTF-8",
        "PATH": f"{Path(layout.SERVICE_PYTHON).parent}:/usr/local/bin:/usr/bin:/bin",
        "PYTHONPATH": os.environ["PYTHONPATH"],
        **{name: value for value, name in canaries.variables.items()},
    }
    account = {"user": layout.ACCOUNT, "extra_groups": [grp.getgrnam("docker").gr_gid], "cwd": sockets}
    deployment = order.config.deployment
    preload = PRELOAD + order.preload + (PRELOAD_FOR_PROJECTS if deployment.target or deployment.script else ())
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, job, ignore_errors=True)
        python = layout.SERVICE_PYTHON
        stack.enter_context(
            nursery(python, site.nursery, preload, env=env | order.env, group=layout.ACCOUNT, **account)
        )
        stack.enter_context(nursery(python, site.control_nursery, (), env=env, group=CONTROL_GROUP, **account))
        yield site
