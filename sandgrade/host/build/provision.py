"""Which imports a set of requirements leaves unmet, told before any image is built."""

import hashlib
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from sandgrade.errors import SetupError
from sandgrade.host.build.cache import cache_folder, scratch
from sandgrade.host.build.environment import Requirements
from sandgrade.host.build.packages.wanted import name_in

DISTRIBUTIONS = {
    "attr": "attrs",
    "autogen": "ag2",
    "azure": "azure-core",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "gitpython",
    "google": "protobuf",
    "jwt": "pyjwt",
    "opentelemetry": "opentelemetry-api",
    "PIL": "pillow",
    "pkg_resources": "setuptools",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
# Whatever provides one of these has it in its own name, so no wheel need be looked into.
WELL_KNOWN = frozenset(
    "anthropic asyncio_atexit autogen_agentchat autogen_core autogen_ext chainlit docker dotenv fastapi gradio "
    "matplotlib ollama openai pandas playwright streamlit tiktoken uvicorn".split()
)
ALWAYS_THERE = sys.stdlib_module_names | {"sandgrade"}
# It is how setuptools provides distutils. Any other .pth file may provide anything.
KNOWN_HOOK = "distutils-precedence.pth"


def distribution_of(module: str) -> str:
    """The package that most likely provides a top-level module."""
    return DISTRIBUTIONS.get(module) or canonicalize_name(module)


def missing_imports(requirements: Requirements, modules: Iterable[str]) -> dict[str, str]:
    """The top-level modules that are certainly not provided, each with the package to add. When in doubt, none.

    Names settle most: those listed, and then those resolved. For the rest, the wheels are looked into.
    """
    project = requirements.project
    listed = [*requirements.lines, *(each.name for each in (project.own if project else ()))]
    doubted = _unnamed(set(modules) - ALWAYS_THERE, listed)
    if not doubted or (project and project.needs_building):
        return {}
    # The image that was built then is kept too, whatever the index has come to offer since.
    question = repr((requirements.digest(), sorted(doubted))).encode()
    if (passed := cache_folder() / f"provided-{hashlib.sha256(question).hexdigest()[:16]}").exists():
        return {}
    architecture = "aarch64" if platform.machine().lower() in ("arm64", "aarch64") else "x86_64"
    with suppress(SetupError, OSError), requirements.staged() as stage, scratch() as unpacked:
        resolved = stage.run(architecture, "compile", "--no-header", "--no-annotate", *stage.options, *stage.inputs)
        doubted = _unnamed(doubted, resolved.splitlines())
        absent = {module for module in doubted & WELL_KNOWN if canonicalize_name(module) not in resolved}
        if doubted and not absent:
            stage.run(architecture, "install", "--target", unpacked, *stage.install_options())
            absent = _absent(doubted, unpacked)
        if absent:
            return {module: distribution_of(module) for module in sorted(absent)}
        passed.touch()
    return {}


def _unnamed(modules: set[str], lines: Iterable[str]) -> set[str]:
    names = set(map(name_in, lines))
    return {module for module in modules if not names & {distribution_of(module), canonicalize_name(module)}}


def _absent(modules: set[str], site_packages: Path) -> set[str]:
    names = {path.name for path in site_packages.iterdir()}
    if any(name.endswith(".pth") for name in names - {KNOWN_HOOK}):
        return set()
    return modules - {name.partition(".")[0] for name in names} - {"distutils"}
