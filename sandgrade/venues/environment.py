"""Python packages for the range: resolved here, outside it, but for its Linux and its Python."""

from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from uv import find_uv_bin

from sandgrade.job import Target
from sandgrade.venues.programs import run_program

RANGE_PYTHON = "3.13"
HARNESS = ("dnslib", "docker", "filelock", "h11", "hypothesis", "msgspec", "psutil", "pytest", "pytest-xdist", "scapy")


@dataclass(frozen=True)
class Requirements:
    lines: tuple[str, ...]

    def digest(self) -> str:
        """Stands for all that decides what is installed."""
        return repr(self.lines)

    def install(self, folder: Path, architecture: str) -> None:
        platform = ["--python-version", RANGE_PYTHON, "--python-platform", f"{architecture}-manylinux_2_40"]
        run_program(
            [find_uv_bin(), "pip", "install", "--native-tls", "--target", folder, *platform, *self.lines],
            "The Python packages for the range could not be installed",
            "Check the requirements, and that this machine reaches its package index.",
        )


def harness_requirements() -> Requirements:
    """The versions that sandgrade itself runs on here."""
    return Requirements(tuple(f"{name}=={metadata.version(name)}" for name in HARNESS))


def autogen_requirements() -> Requirements:
    """For a deployment that names no requirements: the AutoGen that is installed beside sandgrade."""
    version = metadata.version("autogen-agentchat")
    return Requirements((f"autogen-agentchat=={version}", f"autogen-ext[docker,openai]=={version}"))


def service_requirements(target: Target, backend_needs: tuple[str, ...]) -> Requirements:
    return Requirements(backend_needs) if backend_needs else autogen_requirements()
