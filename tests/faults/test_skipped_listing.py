"""A folder's listing that skips a name, as one on fuse-overlayfs now and then does."""

import pytest

from sandgrade.host.build.environment import autogen_requirements
from sandgrade.host.build.images import HARNESS_FOLDER, SERVICE_FOLDER, Images
from sandgrade.host.job import Quiet
from sandgrade.host.range.container import own_labels

pytestmark = pytest.mark.range

IMPORT_AFTER_A_SKIP = """
import posix, sys

whole, skipped = posix.listdir, []

def listdir(folder):
    names = whole(folder)
    if folder.endswith("/docker/types") and not skipped:
        skipped.append(folder)
        names.remove("swarm.py")
    return names

posix.listdir = listdir
if sys.argv[1] == "stock":
    sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder).__module__ != "sitecustomize"]
for name in ("docker.types.swarm", "docker.types.absent"):
    try:
        __import__(name)
    except ModuleNotFoundError as error:
        sys.exit(print(len(skipped), "skipped, and missing:", error.name))
"""


@pytest.mark.parametrize(
    ("environment", "finders", "missing"),
    [(SERVICE_FOLDER, "ours", "absent"), (HARNESS_FOLDER, "ours", "absent"), (SERVICE_FOLDER, "stock", "swarm")],
)
def test_a_module_that_the_listing_skipped_is_found_and_an_absent_one_is_not(engine, environment, finders, missing):
    image = Images(engine, Quiet()).range(autogen_requirements())
    command = [f"{environment}/bin/python", "-c", IMPORT_AFTER_A_SKIP, finders]
    with own_labels(engine) as labels:
        printed = engine.containers.run(image, command, user="service", network_mode="none", labels=labels, stderr=True)
    assert printed.decode() == f"1 skipped, and missing: docker.types.{missing}\n"
