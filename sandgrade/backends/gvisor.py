from sandgrade.backends import SANDBOX_IMAGE, TIMEOUT_SECONDS, Backend
from sandgrade.backends.docker_run import DockerRun


class GVisorRun(DockerRun):
    engine = ("docker", "run", "--runtime=runsc")


BACKEND = Backend(
    "docker run on gVisor for each call, with your own flags",
    GVisorRun,
    {"image": SANDBOX_IMAGE, "timeout": TIMEOUT_SECONDS},
)
