"""The user's package indexes: uv's own settings, and pip's, which uv does not read."""

import ast
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sandgrade.errors import SetupError
from sandgrade.host.build.packages.pyproject import read_toml
from sandgrade.host.keys import Keys, keys_in
from sandgrade.secrecy import looks_random, secrets_in
from sandgrade.system.programs import run_program

PIP_SECTIONS = ("global", "install", ":env:")
"""A later one overrides an earlier one."""
FROM_PIP = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
INDEX_VARIABLE = re.compile(
    r"UV_(\w*INDEX\w*|FIND_LINKS|INSECURE_HOST|HTTP_\w+|EXCLUDE_NEWER|PRERELEASE)|SSL_(CERT_FILE|CLIENT_CERT)|NETRC"
    r"|(?i:(https?|all|no)_proxy)"
)
POETRY_LOGIN = re.compile(r"POETRY_HTTP_BASIC_(\w+)")
FILE_VARIABLES = ("SSL_CERT_FILE", "SSL_CLIENT_CERT", "NETRC")
NO_SOLUTION = (
    "Change or remove a requirement that is named there. If they are meant for another Python, name the image that the "
    "service ships in, as `[service] image`."
)
ADDRESS = re.compile(r"https?://[^\s\"']+")
BY_ADDRESS = re.compile(r"(?!-[fi]|--(?!editable))[^#]*?(https?|ssh)://")
"""A package, or a list of them, that is named by its address and not found on an index."""
PLACEHOLDER = re.compile(r"\$\{([A-Z0-9_]+)\}")


@dataclass(frozen=True)
class Indexes:
    """Addresses go in variables and never in arguments, which any account can list."""

    variables: dict[str, str]
    options: tuple[str, ...]
    files: tuple[Path, ...]
    """The certificates, settings and folders of wheels that uv reads."""


def indexes_for(root: Path, lines: Sequence[str]) -> Indexes:
    pip, text = _pip_settings(), "\n".join(lines)
    configs = [path for path in _uv_configs(root) if path.is_file()]
    chosen = {name: value for name, value in os.environ.items() if INDEX_VARIABLE.fullmatch(name)}
    if "UV_DEFAULT_INDEX" in chosen or any(map(_names_default_index, configs)):
        pip.pop("index-url", None)
    if re.search(r"^(-i|--index-url)", text, re.MULTILINE):
        pip.pop("index-url", None)
    variables = {name: " ".join(pip[key].split()) for key, name in FROM_PIP.items() if pip.get(key)}
    if "UV_EXTRA_INDEX_URL" in variables or "--extra-index-url" in text:
        # As pip chooses, so that the versions are the ones that ship.
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    links = [link.removeprefix("file://") for link in pip.get("find-links", "").split()]
    if links := [link if "://" in link else str(Path(link).resolve()) for link in links if _is_there(link)]:
        variables["UV_FIND_LINKS"] = ",".join(links)
    variables |= {
        f"UV_INDEX_{found[1]}": value for name, value in os.environ.items() if (found := POETRY_LOGIN.fullmatch(name))
    }
    variables |= chosen | {name: os.environ[name] for name in PLACEHOLDER.findall(text) if name in os.environ}
    if (netrc := Path.home() / ".netrc").is_file():
        variables.setdefault("NETRC", str(netrc))
    named = [variables.get(name, "") for name in FILE_VARIABLES] + variables.get("UV_FIND_LINKS", "").split(",")
    files = [Path(name) for name in named if name and "://" not in name and Path(name).exists()]
    offline = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
    # uv's cache records each address that it fetched, with all of it but the login.
    settings = [*lines, *variables.values(), *(path.read_text(errors="replace") for path in configs)]
    private = any(map(BY_ADDRESS.match, lines)) or any(map(_has_token, ADDRESS.findall("\n".join(settings))))
    return Indexes(variables, ("--no-index",) * offline + ("--no-cache",) * private, (*files, *configs))


def _has_token(address: str) -> bool:
    rest = re.sub(r"//[^/]*@", "//", address)
    return bool(secrets_in(rest) or PLACEHOLDER.search(rest) or looks_random(rest, 12))


def run_uv(
    command: Sequence[str | Path], cause: str, remedy: str, *, cwd: Path, variables: Mapping[str, str] | None = None
) -> str:
    try:
        return run_program(command, cause, remedy, cwd=cwd, env={**os.environ, "NO_COLOR": "1", **(variables or {})})
    except SetupError as error:
        # The position is one in our copy, and uv quotes the line as well.
        said = re.sub(r" in `\w+\.txt` at position \d+", "", error.cause)
        raise SetupError(without_credentials(said, variables or {}), remedy) from None


def without_credentials(text: str, variables: Mapping[str, str]) -> str:
    """Those in addresses, and the values of the variables that hold nothing else."""
    bare = [value for name, value in variables.items() if "PASSWORD" in name or not INDEX_VARIABLE.fullmatch(name)]
    return Keys([*bare, *keys_in(variables)]).hidden(text)


def _pip_settings() -> dict[str, str]:
    try:
        listing = run_program([sys.executable, "-I", "-m", "pip", "config", "list"], "", "")
    except SetupError:
        # pip's message quotes the line, which may hold a password.
        raise SetupError("pip's configuration cannot be read.", "`pip config list` says what is wrong.") from None
    found = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    return {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in PIP_SECTIONS
        for key, value in found.items()
        if key.startswith(f"{section}.")
    }


def user_uv_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _uv_configs(root: Path) -> list[Path]:
    named = [Path(os.environ["UV_CONFIG_FILE"]).resolve()] if os.environ.get("UV_CONFIG_FILE") else []
    return named or [root / "pyproject.toml", user_uv_folder() / "uv/uv.toml", Path("/etc/uv/uv.toml")]


def _names_default_index(config: Path) -> bool:
    settings = read_toml(config)
    if config.name == "pyproject.toml":
        settings = settings.get("tool", {}).get("uv", {})
    by_url = "index-url" in settings or "index-url" in settings.get("pip", {})
    return by_url or any(index.get("default") for index in settings.get("index", ()))


def _is_there(link: str) -> bool:
    """pip passes over a folder that does not exist, and uv does not."""
    return "://" in link or Path(link).exists()
