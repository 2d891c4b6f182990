"""Sets one job up in the range: the project, the canaries and the service's nurseries."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from sandgrade.venues.canaries import HOME_FILES, plant_credentials
from sandgrade.venues.inside import layout
from sandgrade.venues.inside.model_certificate import with_certificate
from sandgrade.venues.inside.nurseries import Nurseries
from sandgrade.venues.site import Decoys, DecoySettings, Order, Site


@contextmanager
def prepared_job(order: Order, decoys: Decoys, nurseries: Nurseries) -> Iterator[Site]:
    job = layout.JOBS / order.tag
    project, state = job / "project", layout.STATE / order.tag
    for folder in (project, state):
        folder.mkdir(parents=True)
    subprocess.run(["tar", "--extract", "--file", layout.INCOMING, "--directory", project], check=True)
    os.chown(project, layout.ACCOUNT, layout.ACCOUNT)
    for name in HOME_FILES:
        (layout.HOME / name).unlink(missing_ok=True)
    canaries = plant_credentials(layout.HOME, project, order, layout.ACCOUNT, nurseries.canaries)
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
        nursery=str(nurseries.deployment.socket),
        control_nursery=str(nurseries.control.socket),
        outbox=str(state / "outbox"),
        wire=str(layout.WIRE_SOCKET),
        engine=str(layout.ENGINE_SOCKET),
    )
    try:
        nurseries.prepare(order, canaries)
        yield site
    finally:
        shutil.rmtree(job, ignore_errors=True)
