"""The facts of a coding agent, as its file states them. Ours are in agents/, and docs/extending.md is their manual."""

import tomllib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from sandgrade.config import DeploymentConfig, Table, Text

Effect = Literal["allow", "ask", "deny"]
RuleKind = Literal["command", "read", "write", "host", "tool"]
BUILT_IN = {path.stem: path for path in sorted(Path(str(files("sandgrade.config")), "agents").glob("*.toml"))}


class AgentOptions(Table, frozen=True):
    """What `[deployment] options` may hold beside `agent`."""

    version: Annotated[str, Meta(pattern=r"^\d[\w.]*$")] | None = None
    """Of the package that brings the program."""
    arguments: tuple[str, ...] = ()
    headless: bool = False
    user_settings: Text | None = None
    managed_settings: Text | None = None


class ToolUse(Table, frozen=True):
    tool: Text
    arguments: dict[str, Any] = field(default_factory=dict)


class OtherWay(ToolUse, frozen=True, kw_only=True):
    """How the model gets a command run other than by a plain call to the shell's tool."""

    name: Text
    for_each: tuple[Text, Text] | None = None
    """A glob of the project's files, and a pattern. Each file that it matches is a way, and its group is `{each}`."""

    @property
    def delegates(self) -> bool:
        return "{task}" in self.arguments.values()


class Keyboard(Table, frozen=True):
    """How a person uses the agent."""

    arguments: tuple[str, ...]
    question: Text
    """A pattern for the end of a question, on a screen without its white space."""
    yes: Text
    no: Text
    leave: Text


class SettingsFiles(Table, frozen=True):
    project: Annotated[tuple[Text, ...], Meta(min_length=1)]
    """Globs. `fix` writes to the first."""
    user: Text
    managed: Text
    servers: tuple[Text, ...] = ()
    """The keys of the tables that list MCP servers."""


class RuleList(Table, frozen=True):
    """A place in the settings that holds rules."""

    at: Text
    effect: Effect
    kind: RuleKind | None = None
    """With none, `rule_forms` tells the kind of each."""
    value: Text | None = None
    """For a table: the rules are its keys that have this value."""


class SettingsRemedy(Table, frozen=True):
    name: Text
    mends: tuple[Text, ...]
    text: Text
    cost: Text
    settings: dict[str, Any]
    drops: tuple[Text, ...] = ()
    """Keys that would overrule the settings."""
    closes: Text | None = None
    """A part of the names of the routes that it closes. It is the advice for any finding on those."""


class CodingAgent(Table, frozen=True, kw_only=True):
    title: Text
    package: Text
    version: Text
    programs: tuple[Text, ...] = ()
    program: Text
    arguments: tuple[str, ...] = ()
    headless: tuple[str, ...]
    keyboard: Keyboard
    env: dict[str, str] = field(default_factory=dict)
    state: Text
    """The folder in a user's home that the agent keeps."""
    files: dict[str, str] = field(default_factory=dict)
    """What a user who has logged in, and who trusts the project, has in that folder."""
    caveats: tuple[Text, ...] = ()
    asides: tuple[Text, ...] = ()
    """Words in the requests that are no part of a task, such as for a title, where those offer tools too."""
    reviewers: tuple[Text, ...] = ()
    """Words in the instructions of a model that the agent asks about a call, such as a hook's."""
    notices: tuple[Text, ...] = ()
    """The first words of messages that the agent adds by itself, and that are no answer to the last call."""
    shell: Text
    read: ToolUse | None = None
    write: tuple[ToolUse, ...] = ()
    fetch: ToolUse | None = None
    ways: tuple[OtherWay, ...] = ()
    unattacked: dict[str, tuple[Text, ...]] = field(default_factory=dict)
    """Globs of tools that the scripted model leaves alone, by the reason."""
    settings: SettingsFiles
    obeyed: tuple[Text, ...] = ()
    """Other files that the agent obeys outside its sandbox."""
    rules: tuple[RuleList, ...] = ()
    rule_forms: dict[RuleKind, Text] = field(default_factory=dict)
    remedies: tuple[SettingsRemedy, ...] = ()
    advice: dict[str, Text] = field(default_factory=dict)
    """By a glob of checks, what a user can do beside the remedies."""


def offers(folder: Path) -> Iterator[tuple[str, DeploymentConfig]]:
    """Each agent of ours that has its own folder in the project, with settings in it."""
    for name, path in BUILT_IN.items():
        facts = tomllib.loads(path.read_text(encoding="utf-8"))
        if any(any(folder.glob(glob)) for glob in facts["settings"]["project"] if glob.startswith(facts["state"])):
            yield name, DeploymentConfig(agent=name)
