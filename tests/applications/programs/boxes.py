import os

from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from hardened_executor import HardenedDockerExecutor

SOUND = os.environ["SOUND"] == "yes"


def contained():
    return HardenedDockerExecutor(os.environ["SANDBOX_IMAGE"], timeout=5)


def local():
    return LocalCommandLineCodeExecutor(work_dir="coding", timeout=5)
