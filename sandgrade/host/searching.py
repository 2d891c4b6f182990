"""From a folder or a file to the candidates that a run will try, and what is said of them."""

import atexit
import hashlib
import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sandgrade.config import DeploymentConfig, ServiceConfig, coding_agent
from sandgrade.discovery import candidates_in, rivals
from sandgrade.discovery.candidates import Candidate, Rank
from sandgrade.discovery.packages import LOCKS
from sandgrade.discovery.settings import SET_IN_THE_RANGE, variables_in
from sandgrade.errors import SetupError
from sandgrade.host.build.cache import cache_folder, making
from sandgrade.host.job import Search, Target
from sandgrade.host.locating import locate
from sandgrade.model import Location, Profile
from sandgrade.source.files import files_named, is_a_package, relative
from sandgrade.system.janitor import temporary_folder
from sandgrade.text import one_line

Say = Callable[[str], None]
Mended = tuple[str, DeploymentConfig, ServiceConfig, tuple[str, ...], tuple[str, ...]]

OTHER_SOURCES = (coding_agent.offers,)
"""Each gives what a folder's settings offer beside its own programs, with the TARGET that names it."""
LISTED = 20
MOST_PROGRAMS, MOST_PARTS = 3, 3
NAME_IT = (
    "Give the command that starts it, as in `sandgrade run -- python app.py` or `-- node agent.mjs`. To see a report "
    "first, try a bundled deployment: `sandgrade run careful`."
)


def search_in(start: Path, only: Path | None = None) -> Search:
    """Those that share the best one's folder, in which one range can try them all."""
    found = candidates_in(start, only) + ([] if only else _offered_beside(start))
    if not found:
        where = shown(only or start) if (only or start) != Path.cwd() else "this folder"
        raise SetupError(f"No program in {where} asks a model or serves MCP, as far as its source shows.", NAME_IT)
    best = found[0]
    near = [each for each in found if each.root == best.root and not (each.needs or each.deployment.agent)]
    near = [each for each in near if best.standing.is_aside or not each.standing.is_aside]
    # A package's __main__.py mostly calls what its console script does.
    near = [
        each
        for each in near
        if each.file.name != "__main__.py" or each.file == best.file or best.file not in each.source[:3]
    ]
    programs = list({each.file: None for each in near if not each.is_object})[:MOST_PROGRAMS]
    parts = [each for each in near if each.is_object][:MOST_PARTS]
    tried = [each for each in near if (each in parts if each.is_object else each.file in programs)]
    return Search(tuple(tried or [best]), tuple(found), () if only else tuple(rivals(found)))


def _offered_beside(start: Path) -> list[Candidate]:
    return [
        Candidate(
            form="a coding agent",
            file=start / word,
            root=start,
            deployment=deployment,
            standing=Rank(is_aside=True, needs_arguments=True),
            word=word,
        )
        for offers in OTHER_SOURCES
        for word, deployment in offers(start)
    ]


def profile_for(candidate: Candidate | None) -> Profile:
    return Profile.WORKSTATION if candidate and candidate.deployment.agent else Profile.BASELINE


def require_one(search: Search) -> None:
    best = search.candidates[0]
    if len(search.rivals) > 1:
        cause = f"There are {len(search.rivals)} applications here. Say which to grade:"
        raise SetupError(cause, "\n".join(commands(search.rivals)))
    if best.needs:
        raise SetupError(
            f"{argument_for(best)} is what runs code here, and it needs {', '.join(best.needs)}.",
            "Run `sandgrade init`, and give the values in the config that it writes.",
        )


def target_for(candidate: Candidate, target: Target) -> Target:
    """The target, with that candidate as what it grades."""
    config = replace(target.config, deployment=candidate.deployment, service=service_for(candidate))
    name = candidate.deployment.target
    location = (locate(name, candidate.root) if name else None) or Location(os.path.relpath(candidate.file))
    is_named = target.search and not target.search.found
    return replace(target, config=config, root=candidate.root, location=target.location if is_named else location)


def as_started(target: Target) -> Target:
    """As this run has started it, or else the last one. Only a web service's requests may be left to work out."""
    if not (search := target.search):
        return target
    candidate = search.current or remembered(search) or search.candidates[0]
    web = candidate.deployment.web
    left = Search((candidate,), is_configured=True) if web and not web.message.path else None
    return replace(target_for(candidate, target), search=left)


def service_for(candidate: Candidate) -> ServiceConfig:
    """Requirements that no file of the project lists are kept in the cache."""
    if not (text := "\n".join(own_list(candidate, is_elsewhere=True))):
        return candidate.service
    folder = _passing_folder() if "://" in text else cache_folder()
    path = folder / f"requirements-{_digest(text)}.txt"
    with making(path.stem):
        if not path.exists():
            path.write_text(text, encoding="utf-8")
    return replace(candidate.service, requirements=str(path))


def own_list(candidate: Candidate, is_elsewhere: bool = False) -> list[str]:
    """The lines of a requirements file, if the project has none that will do."""
    listed = candidate.service.requirements
    if not (listed and candidate.packages):
        return list(candidate.packages)
    if listed.lower().endswith(".toml"):
        # A lock has the versions of the project's own extras too.
        has_only_extras = all(each.startswith("-e .[") for each in candidate.packages)
        locks = files_named((candidate.root / listed).parent, LOCKS) if has_only_extras else []
        pins = [f"-c {each if is_elsewhere else relative(each, candidate.root)}" for each in locks[:1]]
        return [f"-e ./{Path(listed).parent}".removesuffix("/."), *candidate.packages, *pins]
    return [f"-r {candidate.root / listed if is_elsewhere else listed}", *candidate.packages]


def remember(search: Search, origin: Candidate, started: Candidate) -> None:
    """For `init` and `fix`, which start nothing by trying. An address among the packages may hold a token."""
    mended: Mended = (started.form, started.deployment, started.service, started.packages, started.made_up)
    with suppress(OSError):
        for each in search.candidates:
            _memory(each).unlink(missing_ok=True)
        if "://" not in "".join(started.packages):
            _memory(origin).write_bytes(msgspec.json.encode(mended))


def remembered(search: Search) -> Candidate | None:
    """The one that the last run started, if the project still offers it."""
    for each in search.candidates:
        with suppress(OSError, msgspec.MsgspecError):
            form, deployment, service, packages, made_up = msgspec.json.decode(_memory(each).read_bytes(), type=Mended)
            return replace(each, form=form, deployment=deployment, service=service, packages=packages, made_up=made_up)
    return None


def shown(path: Path) -> str:
    return one_line(os.path.relpath(path))


def name_of(folder: Path) -> str:
    return os.fsencode(folder.resolve().name).decode(errors="replace") or "deployment"


def argument_for(candidate: Candidate) -> str:
    """The TARGET that names it, from the current folder."""
    path = os.path.relpath(candidate.file)
    attribute = (candidate.deployment.target or "").removeprefix(relative(candidate.file, candidate.root))
    return candidate.word or ("./" if path.startswith("-") else "") + path + attribute


def commands(candidates: Sequence[Candidate], most: int = LISTED) -> list[str]:
    rows = [(f"sandgrade run {shlex.quote(argument_for(each))}", each) for each in candidates[:most]]
    width, more = max(len(command) for command, _ in rows), len(candidates) - most
    lines = [f"  {one_line(command):<{width}}  # {each.form}" for command, each in rows]
    return lines + [f"  and {more} more. Name a folder to see those in it."] * (more > 0)


def others_beside(candidate: Candidate, search: Search) -> list[Candidate]:
    """The other programs that may run a model's code, each once."""
    programs = (each for each in search.found if not (each.is_object or each.standing.runs_no_code))
    package = candidate.file.parent
    # The other ways into one package are the same program.
    same = {candidate.file, *([package / "__main__.py", *candidate.source] if is_a_package(package) else [])}
    others = {each.file: each for each in reversed(list(programs)) if each.file not in same}
    return sorted(others.values(), key=lambda each: each.standing)


def account_of(candidate: Candidate) -> list[str]:
    service, lines = candidate.service, [f"Chose {one_line(argument_for(candidate))}, {candidate.form}"]
    sources = [shown(candidate.root / name) for name in (service.requirements, service.dockerfile) if name]
    if sources or candidate.packages:
        unlisted = "" if sources else "no file lists them, so "
        lines.append(f"  packages: {unlisted}{one_line(' '.join([*sources, *candidate.packages]))}")
    elif candidate.file.suffix in (".py", ".ipynb"):
        lines.append("  packages: no file lists them, so the AutoGen that is installed beside sandgrade")
    if candidate.root != Path.cwd():
        lines.append(f"  started in: {shown(candidate.root)}")
    if candidate.deployment.program not in ((), (relative(candidate.file, candidate.root),)):
        lines.append(f"  command: {one_line(shlex.join(candidate.deployment.program))}")
    if candidate.made_up:
        lines.append(f"  made up: {one_line('; '.join(candidate.made_up))}")
    read = variables_in(candidate.source)
    unset = [name for name in read if not (read[name] or name in service.env or SET_IN_THE_RANGE.fullmatch(name))]
    if unset:
        names = " ".join(unset[:LISTED]) + " ..." * (len(unset) > LISTED)
        lines.append(f"  read, but not set: {names} (give values under [service] env in a config)")
    return lines


def _memory(candidate: Candidate) -> Path:
    return cache_folder() / f"started-{_digest(ascii(replace(candidate, source=())))}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


@cache
def _passing_folder() -> Path:
    """For a list with an address in it, which may hold a token. The folder goes when this process ends."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(temporary_folder("sandgrade-requirements-"))
