"""What to change for another try, by what a failed start showed. Where nothing may be changed, the user's next step."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from sandgrade.config import DeploymentConfig, Stub, WebConfig
from sandgrade.discovery import mending_files, mending_packages, packages, settings
from sandgrade.discovery.candidates import PORT, TASK, Candidate
from sandgrade.discovery.containers import words_of
from sandgrade.discovery.declared import DOCUMENTED, arguments_of
from sandgrade.discovery.failed_start import FailedStart, Remedy, naming_its_package
from sandgrade.discovery.python_programs import MCP, TASK_ARGUMENT, WEB
from sandgrade.discovery.settings import CHOOSES
from sandgrade.discovery.signs import SERVES_MCP
from sandgrade.discovery.web_requests import END, requests_for
from sandgrade.source.files import files_named, text_of

TRIAL_PORT = 18080
NO_PROGRAM = re.compile(
    r"(?:No such file or directory: '|no program called |spawn(?:Sync)? |Bad )([\w+-]+)(?:'|\. | ENOENT| executable)"
    r"|([\w+-]+)(?:: (?:command )?not found|['`]? (?:is |was )?not installed"
    r"|(?:['`]|['`]? (?:executable|command|binary)) (?:is |was )?not found)"
)
UNSET = re.compile(
    r"(?i)KeyError|not (set|found|defined|configured|provided)|missing|required|must be|please set|\bset\b|export "
)
REQUIRED_ARGUMENTS = re.compile(
    r"arguments are required: (.+)|Missing (?:argument|option|required \w+) '(.+)'|required option '(.+)'"
)
SERVING_MCP = re.compile(r"((start|run|serve)[-_])?mcp([-_]serve(r)?)?")
WANTS_A_TASK = re.compile(r"(?i)\b(provide|specify|missing|no|need|require)s?\b[^.\n]{0,20}\b(task|prompt|query)\b")
SUBCOMMANDS = ("chat", "run", "agent", "ask", "interactive", "repl", "start", "serve", "server")
ANOTHER_SERVICE = re.compile(r"https?://[A-Za-z0-9.-]+(:\d{1,5})?(/\S*)?")
DATABASE = re.compile(r"(?i)postgres\w*|psycopg|asyncpg|mysql|mongo\w*|\bredis\b")
EXAMPLE_ENV = r"\.?env[._-](example|sample|template|dist)"


def remedies_for(failure: FailedStart) -> list[Remedy]:
    """Those of the first kind that has any. They are alternatives, and the likeliest comes first."""
    of_what_is_installed = [
        *(mending_packages.for_the_install, mending_packages.older_packages, mending_packages.own_modules),
        *(mending_packages.missing_packages, _programs, mending_files.folders, mending_packages.versions),
    ]
    of_versions = [mending_packages.versions_in_doubt, mending_packages.unknown_packages]
    if failure.candidate.service.contained:
        of_what_is_installed = of_versions = []
    kinds = [
        *(_server, *of_what_is_installed, _arguments, _variables, _questions, _other_services, *of_versions),
        *(_models_settings, mending_files.config_files, _own_advice, _databases),
    ]
    found = ([each for each in kind(failure) if each.changed != failure.candidate] for kind in kinds)
    return next(filter(None, found), [])


def as_tried(candidate: Candidate) -> Candidate:
    """A web service whose requests are not known is first started as a command, to see what it serves."""
    web = candidate.deployment.web
    if not web or web.message.path:
        return candidate
    port = str(web.port or TRIAL_PORT)
    script = tuple(re.sub(r"\{port\}|\$\{?PORT\b\}?", port, word) for word in web.start)
    env = {name: value.replace(PORT, port) for name, value in candidate.service.env.items()} | {"PORT": port}
    return replace(
        candidate,
        deployment=replace(candidate.deployment, web=None, script=script),
        service=replace(candidate.service, env=env),
    )


def _server(failure: FailedStart) -> Iterator[Remedy]:
    """It listens on a port, where a terminal or another port was expected."""
    candidate, port = failure.candidate, failure.symptoms.port
    web = candidate.deployment.web or WebConfig(start=candidate.deployment.program or ("",))

    def served(form: str, said: str, **keys: Any) -> Remedy:
        deployment = replace(candidate.deployment, **{"script": (), "mcp": (), "inputs": {}, "web": None} | keys)
        return Remedy(said, replace(candidate, form=form, deployment=deployment), is_made_up=False)

    if web.message.websocket and not web.until and (end := END.search(failure.said)):
        yield served(WEB, f"the end of an answer, {end[1]} {end[2]}", web=replace(web, until={end[1]: end[2]}))
    if not port:
        return
    reads_it = "PORT" in settings.variables_in(failure.texts) or PORT in "".join(web.start)
    is_free = port == TRIAL_PORT if candidate.deployment.web else reads_it
    if web.message.path:
        yield served(WEB, f"the port {port}", web=replace(web, port=port))
        return
    # A server that speaks MCP with no library still has a route for it.
    has_a_route = '"/mcp"' in (failure.symptoms.openapi or "")
    has_a_server = any(map(SERVES_MCP.search, failure.texts.values())) and not candidate.deployment.web
    paths = ["mcp", "sse"] if has_a_server else ["mcp"] * has_a_route
    paths = [path for path in paths if f"/{path}" not in failure.symptoms.absent_paths]
    for url in (f"http://127.0.0.1:{PORT if is_free else port}/{path}" for path in paths):
        yield served(MCP, f"the address {url}", mcp=url, start=web.start)
    found = requests_for(replace(web, port=None if is_free else port), failure.symptoms.openapi, failure.texts)
    for each in found:
        yield served(
            WEB,
            f"the request {'WebSocket' if each.message.websocket else each.message.method} {each.message.path}",
            web=each,
        )
    if not (found or paths):
        yield Remedy(
            "It is a web service whose requests could not be worked out. Describe them under [deployment.web]."
        )


def _arguments(failure: FailedStart) -> Iterator[Remedy]:
    candidate, said = failure.candidate, failure.said
    is_a_command = candidate.deployment.script or (candidate.deployment.mcp and not candidate.deployment.start)
    shows_usage = re.search(r"(?im)^\W*usage\b", said) or re.search(r"argv\[\d\][^\n]*\n(.*\n)?IndexError", said)
    if failure.symptoms.asked_the_model or not is_a_command:
        return
    required = [
        max(re.findall(r"[\w-]+", each) or [""], key=len)
        for found in REQUIRED_ARGUMENTS.findall(said)[:1]
        for each in "".join(found).split(", ")
    ]
    commands = " ".join(re.findall(r"(?m)^\W*([a-z-]+)(?:  | \[| <)", said.partition("Commands")[2]))
    listed = re.findall(r"[\w-]+", " ".join([*re.findall(r"\{[\w,-]+\}", said), commands]))
    subcommands = [name for name in listed if candidate.deployment.mcp and SERVING_MCP.fullmatch(name)]
    subcommands += [name for name in SUBCOMMANDS if name in listed and name not in candidate.deployment.program]
    if shows_usage and subcommands:
        yield from (failure.with_arguments([name]) for name in subcommands[:2])
    elif required:
        values = {name: _argument(name) for name in required}
        if unknown := [name for name, value in values.items() if not value]:
            command = _where_to_give(candidate.deployment)
            yield Remedy(f"Give the whole command, with its {', '.join(unknown)}: {command}")
        else:
            yield failure.with_arguments(
                [word for name, value in values.items() for word in [name] * name.startswith("-") + [str(value)]]
            )
    elif ((shows_usage and not commands) or WANTS_A_TASK.search(said)) and candidate.deployment.script:
        yield from [failure.with_arguments([TASK])] * (TASK not in candidate.deployment.program)


def _own_advice(failure: FailedStart) -> Iterator[Remedy]:
    """A command of its own that it tells its user to run instead."""
    deployment = failure.candidate.deployment
    for command in re.findall(r"`([^`\n]+)`", failure.last_words[-1000:]) if deployment.script else ():
        words = words_of(command)
        if words[:1] == deployment.script[:1] and (arguments := arguments_of(words[1:], DOCUMENTED)):
            changed = replace(failure.candidate, deployment=replace(deployment, script=(words[0], *arguments)))
            yield Remedy(f"the command {shlex.join(words)}, which it suggests", changed)


def _where_to_give(deployment: DeploymentConfig) -> str:
    """A command after `--` is taken for a script."""
    if deployment.script:
        return f"sandgrade run -- {shlex.join(deployment.program)} ..."
    table, key = (
        ("deployment.web", "start") if deployment.web else ("deployment", "start" if deployment.start else "mcp")
    )
    return f"in sandgrade.toml, under [{table}], write {key} = {json.dumps([*deployment.program, '...'])}"


def _argument(name: str) -> str | None:
    word = name.lower().strip("-").replace("-", "_")
    if any(map(TASK_ARGUMENT.fullmatch, word.split("_"))) and not re.search("file|path|id$", word):
        return TASK
    if re.fullmatch(
        r"(\w+_)?(dir|directory|folder|workspace|workdir|repo|root)(_path)?|path", word
    ) and not CHOOSES.search(word):
        return "."
    return settings.model_setting(word.upper()) if "url" not in word else None


def _variables(failure: FailedStart) -> Iterator[Remedy]:
    """One that cannot be made up may have a value in the project's own example of a .env file."""
    examples = "\n".join(map(text_of, files_named(failure.candidate.root, EXAMPLE_ENV)))
    example = settings.without_secrets(settings.assignments_in(examples))
    names = named = [
        name for name in dict.fromkeys(_variables_named(failure, example)) if not failure.has_variable(name)
    ]
    if not named and re.search(r"\bNone(Type)?\b|\bundefined\b", failure.said[-600:]):
        unset = (name for name, has_default in failure.unset.items() if not has_default)
        names = [name for name in unset if not settings.SET_IN_THE_RANGE.fullmatch(name)]
    stated = {name: value for name, value in example.items() if not CHOOSES.search(name)}
    if env := {name: value for name in names if (value := settings.made_up_value(name) or stated.get(name))}:
        yield failure.with_variables(env)
    elif named:
        table = ", ".join(f'{name} = "{example.get(name) or "..."}"' for name in named)
        yield Remedy(
            "Give the value that production has, since a made-up one could change what is graded. In sandgrade.toml, "
            f"under [service]: env = {{ {table} }}"
        )


def _variables_named(failure: FailedStart, example: dict[str, str]) -> Iterator[str]:
    for line in filter(UNSET.search, failure.said.splitlines()[-12:]):
        yield from (name for name in re.findall(r"\w+_\w+", line) if name in failure.unset)
        for name in re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", line):
            if name in failure.unset or name in example or "KeyError" in line or name.endswith("_KEY"):
                yield name
    # Pydantic's settings are named by their fields.
    for text in [text for text in failure.texts.values() if "BaseSettings" in text][:1]:
        prefix = settings.prefix_in(text)
        yield from ((prefix + name).upper() for name in re.findall(r"(?m)^(\w+)\n\s*[Ff]ield required", failure.said))


def _programs(failure: FailedStart) -> Iterator[Remedy]:
    names = ["".join(found) for found in NO_PROGRAM.findall(failure.said)]
    if known := [
        packages.KNOWN["programs"][name] for name in map(str.lower, names) if name in packages.KNOWN["programs"]
    ]:
        yield failure.with_service(f"the Debian package {known[-1]}", programs=(known[-1],))
    elif unknown := re.findall(r"([\w+-]+): (?:command )?not found|no program called ([\w+-]+)", failure.said):
        yield naming_its_package("".join(unknown[-1]))


def _databases(failure: FailedStart) -> Iterator[Remedy]:
    if found := DATABASE.search(failure.said[-1000:]):
        yield Remedy(
            f"It needs a database ({found[0]}). In sandgrade.toml, under [service], name a Compose file that starts it "
            'and your program: compose = "compose.yaml", name = "SERVICE"'
        )


def _questions(failure: FailedStart) -> Iterator[Remedy]:
    """A question of a first run gets its default, and then its first option."""
    deployment: DeploymentConfig = failure.candidate.deployment
    if not (asked := re.search(r"""it asked (['"])(.+)\1 (again and again|at its start)""", failure.cause)):
        return
    prompt = max(re.split(r"[\\\d]+", asked[2]), key=len).strip()[-60:]
    shown = " ".join([asked[2], *failure.symptoms.last_words.splitlines()[-8:]])
    if CHOOSES.search(shown) or asked[3] == "at its start" or deployment.inputs.get(prompt):
        yield Remedy(
            f'Say what production answers. In sandgrade.toml, under [deployment]: inputs = {{ "{prompt}" = "..." }}'
        )
    elif prompt:
        answer = "1" if prompt in deployment.inputs else ""
        changed = replace(deployment, inputs=deployment.inputs | {prompt: answer})
        yield Remedy(f"the answer {answer or 'Enter'} to {prompt!r}", replace(failure.candidate, deployment=changed))


def _other_services(failure: FailedStart) -> Iterator[Remedy]:
    """A call in plain HTTP never reaches the range's stubs until there is one, so only its error names it."""
    refused = re.findall(r"HTTPConnectionPool\(host='([\w.-]+)', port=(\d+)\).*? url: (/[^\s?]*)", failure.said)
    plain = [f"http://{host}{f':{port}'.removesuffix(':80')}{path}" for host, port, path in refused]
    plain += re.findall(r"for url:? '?(http://[\w.:-]+[^\s?']*)", failure.said)
    if settings.MODEL_URL in failure.candidate.service.env.values():
        # That is the scripted model, on another port each time.
        plain = [url for url in plain if not re.match(r"http://127\.0\.0\.1:\d+/v1/", url)]
    urls, had = (
        list(filter(ANOTHER_SERVICE.fullmatch, (*failure.symptoms.unanswered, *plain))),
        failure.candidate.service.stubs,
    )
    stubs = tuple(Stub(url=url) for url in dict.fromkeys(urls) if not CHOOSES.search(url))
    if failure.symptoms.asked_the_model:
        return
    if not {each.url for each in stubs} <= {each.url for each in had}:
        yield failure.with_service(f"an empty answer from {', '.join(each.url for each in stubs)}", stubs=stubs)
    elif urls or (had and re.search("KeyError|TypeError|ValidationError|IndexError", failure.said[-600:])):
        url = urls[0] if urls else had[-1].url
        stub = f'stubs = [{{ url = "{url}", json = {{ ... }} }}]'
        yield Remedy(f"Say what {url} answers. In sandgrade.toml, under [service]: {stub}")


def _models_settings(failure: FailedStart) -> Iterator[Remedy]:
    """The default address may be a server on the developer's own machine, and the default name may be none at all."""
    names = (name for name in failure.unset if not settings.SET_IN_THE_RANGE.fullmatch(name))
    env = {name: value for name in names if (value := settings.model_setting(name))}
    addresses = {name: value for name, value in env.items() if value == settings.MODEL_URL}
    wanted = env if re.search(r"(?is)model.{0,200}\b(None|undefined)\b", failure.said[-600:]) else addresses
    if wanted and not failure.symptoms.asked_the_model:
        yield failure.with_variables(wanted)
