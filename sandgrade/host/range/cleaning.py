"""Removes what sandgrade has left on this machine: only what carries its label."""

import shutil
import time
from contextlib import suppress

from docker.errors import APIError

from sandgrade.contracts.site import LABEL
from sandgrade.host.build.cache import SCRATCH, cache_folder, remove_own_files
from sandgrade.host.build.eviction import PREFIX
from sandgrade.host.doctor import diagnoses
from sandgrade.host.range import host_engine
from sandgrade.host.range.container import RUN_LABEL
from sandgrade.text import count

# Anything younger may belong to a run in progress.
CONTAINER_SECONDS = 300
SCRATCH_SECONDS = 2 * 3600


@diagnoses.explained()
def clean(images: bool) -> list[str]:
    client = host_engine.connect()
    ours = {"label": LABEL}
    removed = []
    for container in client.api.containers(all=True, filters={"label": f"{LABEL}=range"}):
        # A running range belongs to a run in progress: one without a harness ends by itself.
        young = RUN_LABEL in container["Labels"] and time.time() - container["Created"] < CONTAINER_SECONDS
        if container["State"] != "running" and not young:
            with suppress(APIError):
                client.api.remove_container(container["Id"], force=True, v=True)
                removed.append(f"container {container['Names'][0].lstrip('/')}")
    for folder in cache_folder().glob(f"{SCRATCH}*"):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > SCRATCH_SECONDS:
                shutil.rmtree(folder)
                removed.append(f"folder {folder}")
    for volume in client.volumes.list(filters={**ours, "dangling": True}):
        with suppress(APIError):
            volume.remove()
            removed.append(f"volume {volume.name}")
    if images:
        for image in client.images.list(filters=dict(ours)):
            for name in [tag for tag in image.tags if tag.startswith(PREFIX)]:
                with suppress(APIError):
                    client.images.remove(name)
                    removed.append(f"image {name}")
        client.images.prune(filters={**ours, "dangling": True})
        if files := remove_own_files():
            removed.append(f"{count(files, 'file')} from the cache {cache_folder()}")
    return removed
