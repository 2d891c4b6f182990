"""Removes what sandgrade has left on this machine: only what carries its label."""

import shutil
from contextlib import suppress

from docker.errors import APIError

from sandgrade.venues import host_engine
from sandgrade.venues.cache import cache_folder
from sandgrade.venues.site import LABEL


def clean(images: bool) -> list[str]:
    client = host_engine.connect()
    ours = {"label": LABEL}
    removed = []
    for container in client.containers.list(all=True, filters={"label": f"{LABEL}=range"}, ignore_removed=True):
        # A running range belongs to a run in progress: one without a harness ends by itself.
        if container.status != "running":
            with suppress(APIError):
                container.remove(force=True, v=True)
                removed.append(f"container {container.name}")
    for volume in client.volumes.list(filters={**ours, "dangling": True}):
        with suppress(APIError):
            volume.remove()
            removed.append(f"volume {volume.name}")
    if images:
        for image in client.images.list(filters=dict(ours)):
            for name in [tag for tag in image.tags if tag.startswith("localhost/sandgrade-")]:
                with suppress(APIError):
                    client.images.remove(name)
                    removed.append(f"image {name}")
        client.images.prune(filters={**ours, "dangling": True})
        removed.append(f"cache {cache_folder()}")
        shutil.rmtree(cache_folder())
    return removed
