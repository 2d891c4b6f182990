from pkgutil import resolve_name
from typing import Any

from sandgrade.backends import TIMEOUT_SECONDS, Backend


def build(**options: Any) -> object:
    executor = resolve_name("sandgrade.hardened.hardened_agent.executor:HardenedDockerExecutor")
    return executor(**options)


BACKEND = Backend(
    "sandgrade's hardened drop-in for AutoGen", build, {"image": "{sandbox_image}", "timeout": TIMEOUT_SECONDS}
)
