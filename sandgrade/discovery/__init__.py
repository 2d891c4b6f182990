"""Ranks the ways in which a folder's application may be started. None of it is run here."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from sandgrade.config import DeploymentConfig, ServiceConfig
from sandgrade.discovery import settings
from sandgrade.discovery.candidates import Candidate
from sandgrade.discovery.containers import containers_in
from sandgrade.discovery.declared import SHIPPED, Mention, mentions_in
from sandgrade.discovery.node_programs import MANIFEST, SUFFIXES, node_programs, node_source_in
from sandgrade.discovery.objects import PARTS, components_in, objects_in
from sandgrade.discovery.packages import USUAL, is_a_list
from sandgrade.discovery.python_programs import MCP, SCRIPT, WEB, placed, programs_in
from sandgrade.discovery.signs import ASKS_A_MODEL, RUNS_CODE, SERVES_MCP
from sandgrade.source.files import (
    FILE_LIMIT_BYTES,
    SIZE_LIMITS,
    is_notebook,
    is_utf8,
    relative,
    source_files,
    text_of,
    top_of,
)
from sandgrade.source.reading import Reader

ASIDE = re.compile(
    r"(?i)(example|sample|demo|doc|notebook|experiment|eval|benchmark|result|output|template|tutorial|__test)s?_*"
    r"|scripts|research|archived?|old|pages|static|public"
)
SETS_UP = re.compile(r"(?i)(setup|install|deploy)[._-]")
USUAL_NAME = re.compile(
    r"(?i)(streamlit_?|chainlit_|gradio_|web_?)?(main|app)|run|cli|server|api|agent|__main__|package"
)
MOST_FILES = 2000


def candidates_in(start: Path, only: Path | None = None) -> list[Candidate]:
    """All under `start`, or with `only` what that one file offers. The best comes first."""
    reader = Reader(top_of(start))
    limits = {**SIZE_LIMITS, **dict.fromkeys(SUFFIXES, FILE_LIMIT_BYTES)}
    files = [only] if only else [file for file in source_files(start, limits) if is_utf8(file.relative_to(start))]
    files = sorted(files, key=lambda file: (_is_aside(file, start), len(file.parts), file))[:MOST_FILES]
    folders = dict.fromkeys(folder for file in files for folder in reader.finder.folders(file.parent))
    mentions: defaultdict[Path, list[Mention]] = defaultdict(list)
    for mention in (each for folder in folders for each in mentions_in(folder, reader)):
        mentions[mention.file].append(mention)
    python = [file for file in files if file.suffix == ".py" or is_notebook(file)]
    found = [each for file in python for each in programs_in(file, mentions[file], start, reader, is_named=False)]
    found += node_programs(files, start, reader)
    # A program that the project declares may load its agents in ways that cannot be followed.
    uses_a_model = only or reader.has(python, ASKS_A_MODEL)
    found = [it for it in found if _may_be_an_agent(it, reader) or (uses_a_model and (only or mentions[it.file]))]
    imported = {file for each in found for file in each.source[1:] if file.suffix == ".py"}
    modules = [file for file in python if uses_a_model and not is_notebook(file)]
    objects = [*objects_in(modules, [each for file in python for each in mentions[file]], start, reader)]
    found += [*objects, *components_in(files, start, reader)]
    if only in python and not found:
        found += programs_in(python[0], (), start, reader, is_named=True)
    running = {each.file for each in objects}
    ranked = [_ranked(each, mentions[each.file], imported, running, start, reader) for each in found]
    order = {file: number for number, file in enumerate(mentions)}
    ranked.sort(key=lambda each: (each.standing, order.get(each.file, 0)))
    return ranked if only else ranked or list(_images(start))


def named_candidate(
    file: Path, root: Path, deployment: DeploymentConfig, given: ServiceConfig | None = None
) -> Candidate:
    """For what the user has named, which is started in `root`. `file` is a folder if none is known to start it."""
    reader = Reader(root)
    form = WEB if deployment.web else MCP if deployment.mcp else "an object" if deployment.target else SCRIPT
    candidate = Candidate(form=form, file=file, root=root, deployment=deployment, service=given or ServiceConfig())
    is_python = file.suffix == ".py" or is_notebook(file)
    if is_python:
        candidate = replace(candidate, source=reader.reach(file))
    elif (root / MANIFEST).is_file() or file.suffix in SUFFIXES:
        candidate = replace(candidate, source=tuple(node_source_in(root)))
    if given:
        return candidate
    if is_python:
        settled, _ = placed(file, root, reader, is_fixed=True)
        return with_model_settings(replace(settled, form=form, deployment=deployment), reader)
    is_node = file.suffix in SUFFIXES or deployment.program[0] in ("node", "npm", "npx")
    listed = next((name for name in ([MANIFEST] if is_node else USUAL) if is_a_list(root / name)), None)
    service = ServiceConfig(requirements=listed, programs=("nodejs",) * (is_node and not listed))
    return with_model_settings(replace(candidate, service=service), reader)


def rivals(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The separate applications that stand as high as the best, which is among them."""
    reader, found = Reader(Path()), dict[frozenset[Path], Candidate]()
    for each in (each for each in candidates if each.standing == candidates[0].standing):
        running = [file for file in each.source if reader.has([file], RUNS_CODE)]
        core = frozenset(running or [each.root if each.source else each.file])
        is_front = each.standing.undeclared or not each.standing.has_an_odd_name
        is_beside_one = any(each.file == it.file or (is_front and each.root == it.root) for it in found.values())
        if not (is_beside_one or any(core & other for other in found)):
            found[core] = each
    return list(found.values())


def with_model_settings(candidate: Candidate, reader: Reader) -> Candidate:
    """With a value for each variable that names the model, and that it reads with no default."""
    read = [name for name, has_default in settings.variables_in(candidate.source, reader).items() if not has_default]
    env = {name: settings.model_setting(name) or "" for name in read if not settings.SET_IN_THE_RANGE.fullmatch(name)}
    env = {name: value for name, value in env.items() if value}
    if reader.has(candidate.source, re.compile("pydantic_ai")):
        env = {name: f"openai:{value}" if value == settings.MODEL else value for name, value in env.items()}
    service = replace(candidate.service, env=candidate.service.env | env)
    return replace(candidate, service=service, made_up=tuple(f"{name}={value}" for name, value in env.items()))


def _may_be_an_agent(candidate: Candidate, reader: Reader) -> bool:
    return any(reader.has(candidate.source, sign) for sign in (ASKS_A_MODEL, SERVES_MCP, PARTS["an executor"]))


def _ranked(
    candidate: Candidate, mentions: list[Mention], imported: set[Path], running: set[Path], start: Path, reader: Reader
) -> Candidate:
    """`imported` are the files that a program imports, and `running` those with an object that may run code."""
    file, source, standing = candidate.file, candidate.source, candidate.standing
    is_graph = candidate.is_object and not standing.is_part
    weights = {each.weight for each in mentions if (each.starter == "langgraph") == is_graph}
    standing = standing._replace(is_aside=_is_aside(file, start) and SHIPPED not in weights)
    if is_graph:
        standing = standing._replace(undeclared=-SHIPPED)
    elif not candidate.is_object:
        standing = standing._replace(
            runs_no_code=not (reader.has(source, RUNS_CODE) or running.intersection(source)),
            asks_no_model=not (reader.has(source, ASKS_A_MODEL) or reader.has(source, SERVES_MCP)),
            undeclared=standing.undeclared - sum(weights),
            is_imported=file in imported and not weights,
            is_notebook=is_notebook(file),
            is_not_served=candidate.form in (SCRIPT, MCP),
            has_an_odd_name=not USUAL_NAME.fullmatch(file.stem),
        )
    return with_model_settings(replace(candidate, standing=standing), reader)


def _is_aside(file: Path, start: Path) -> bool:
    return any(map(ASIDE.fullmatch, Path(relative(file, start)).parts[:-1])) or bool(SETS_UP.match(file.name))


def _images(start: Path) -> Iterator[Candidate]:
    """For a program in any other language. It may be an MCP server, if its README says so."""
    built = [each for each in containers_in(start) if each.command and each.holds and each.file == each.dockerfile]
    is_a_server = re.search(r"(?i)\bmcp\b", text_of(start / "README.md")[:2000])
    for each in built[:1]:
        service = ServiceConfig(dockerfile=relative(each.file, start))
        script = DeploymentConfig(script=each.command)
        candidate = Candidate(form=SCRIPT, file=each.file, root=start, deployment=script, service=service, word=".")
        if is_a_server:
            yield replace(candidate, form=MCP, deployment=DeploymentConfig(mcp=each.command))
        yield candidate
