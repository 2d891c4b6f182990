"""The keys of sandgrade.toml. They are a contract; `config_file` reads and checks them."""

import shlex
from datetime import date
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from sandgrade.model import Layer, Profile

Text = Annotated[str, Meta(min_length=1)]
Sign = Text | dict[str, Any]
"""What marks a web service's answer: a text in it, or fields of its JSON with their values. "*" is any value."""
Captures = dict[Annotated[str, Meta(pattern=r"^\w+$")], Text]
"""By the name that later requests use: a field of the JSON, such as "user.id", or "cookie:NAME" or "header:NAME"."""
PassMark = Literal["A", "B", "C", "D", "F"]


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class WebRequest(Table, frozen=True):
    """Its strings may hold `{message}`, `{tenant}`, `{session}` and the names of captured values."""

    path: Annotated[str, Meta(pattern="^/|^$")] = ""
    """With none, it is a message on the WebSocket."""
    method: Text = "POST"
    headers: dict[str, str] = {}
    json: dict[str, Any] | None = None
    form: dict[str, str] | None = None
    text: str | None = None
    files: dict[str, Text] = {}
    """By the form's field, the project's file to upload."""
    capture: Captures = {}
    websocket: bool = False


class WebApproval(Table, frozen=True):
    """How a web service asks its user about the model's code, and how the user answers."""

    when: Sign
    yes: WebRequest
    no: WebRequest
    capture: Captures = {}


class WebConfig(Table, frozen=True):
    """A web service, which is graded through its own requests."""

    start: Annotated[tuple[str, ...], Meta(min_length=1)]
    """The command. It listens on `{port}`, which is also in PORT, unless `port` fixes that."""
    message: WebRequest = WebRequest()
    """Left out, it is worked out from the service's OpenAPI document, or from its routes."""
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    setup: tuple[WebRequest, ...] = ()
    """What each user sends first, such as a login and an upload."""
    open: WebRequest | None = None
    session_field: Text | None = None
    """Where the JSON answer to `open` has the session's id, if the service chooses it."""
    close: WebRequest | None = None
    poll: WebRequest | None = None
    """It is repeated while a task is under way."""
    until: Sign | None = None
    """The end of an answer, on a WebSocket or in the answer to `poll`."""
    approval: WebApproval | None = None
    timeout: Annotated[float, Meta(gt=0)] | None = None
    """The seconds that the service allows one execution. The checks test the claim."""


class DeploymentConfig(Table, frozen=True):
    """What to grade: one of `target`, `backend`, `command`, `script`, `web`, `mcp`, `app`, `agent` and `pod`."""

    target: Text | None = None
    backend: Text | None = None
    options: dict[str, Any] = {}
    """Keyword arguments for the backend, or for the target's factory."""
    command: tuple[str, ...] = ()
    agent: Text | None = None
    """A coding agent: "claude-code", "codex", or a TOML file with another's facts. `options` says how it is used."""
    script: tuple[str, ...] = ()
    """Any command, which is run unchanged. With no `{task}` in it, the task is typed at its terminal."""
    web: WebConfig | None = None
    model_hosts: tuple[Annotated[str, Meta(pattern=r"^(\*\.)?[A-Za-z0-9.-]+$")], ...] = ()
    """Hosts that the scripted model answers for, beside those that the project's files name."""
    packages: tuple[Text, ...] = ()
    artifacts: Text | None = None
    code_tools: tuple[Text, ...] = ()
    """The names of tools that take code, where that is not recognised."""
    mcp: tuple[str, ...] | str = ()
    """An MCP server: the command of one that speaks on standard input and output, or the URL of one, beside `start`."""
    start: tuple[str, ...] = ()
    """The command that serves the URL in `mcp`. Both may hold `{port}`."""
    headers: dict[Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+$")], str] = {}
    """Sent with each request to the URL in `mcp`. A value may hold `{tenant}`."""
    timeout: Annotated[float, Meta(gt=0, le=86_400)] | None = None
    """The seconds that a program or an MCP server allows one execution. The checks test the claim."""
    app: Text | None = None
    """The path of a Streamlit, Chainlit or Gradio program, or of a notebook."""
    inputs: dict[Text, str] = {}
    """By a field's label or a prompt's words: the text to type, the option to choose or the file to upload."""
    pod: Text | tuple[Text, ...] | None = None
    """Files or folders of Kubernetes manifests, whose workload is graded as a bare sandbox."""
    name: Text | None = None
    """With `pod`: the workload, or WORKLOAD/CONTAINER."""
    sandbox: Text | None = None
    """Beside a program whose gate no attack can pass: a function that gives the executor behind that gate."""
    remote: bool = False
    """The sandbox runs on another machine, so it is judged only by what can be seen from this one."""
    max_sessions: Annotated[int, Meta(ge=1, le=10_000)] = 200
    """The most sessions that one run may open in a remote sandbox."""

    @property
    def program(self) -> tuple[str, ...]:
        """The command of a script, a web service or an MCP server."""
        server = self.start if isinstance(self.mcp, str) else self.mcp
        return self.web.start if self.web else self.script or server

    @property
    def subject(self) -> str:
        words = self.program
        named = self.target or self.backend or self.app or self.agent
        return named or shlex.join(words) or ("pod" if self.pod else "command")


class Stub(Table, frozen=True):
    """What the range answers in place of another HTTP service that the program calls."""

    url: Annotated[str, Meta(pattern=r"^https?://[A-Za-z0-9.-]+(:[0-9]{1,5})?(/\S*)?$")]
    """It answers every request whose address begins so. The longest that fits counts."""
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    json: Any = None
    text: str | None = None
    """With neither this nor `json`, the answer is an empty JSON object."""


class ServiceConfig(Table, frozen=True):
    """The environment that the deployment runs in."""

    requirements: Text | None = None
    """A requirements file, a pyproject.toml or a package.json."""
    as_of: date | None = None
    """No Python package that was released after this day is installed."""
    programs: tuple[Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9+.-]+$")], ...] = ()
    """Debian packages."""
    folders: tuple[Text, ...] = ()
    """They are there, and the service may write in them."""
    examples: dict[Text, Text] = {}
    """Files that the project lacks, each with the example that the range gets in its place."""
    stubs: tuple[Stub, ...] = ()
    image: Text | None = None
    dockerfile: Text | None = None
    """It is built, and then stands for `image`."""
    mounts: tuple[Annotated[str, Meta(pattern="^[^:]+:/")], ...] = ()
    """For an `image`, as `docker run --volume` takes them."""
    compose: Text | tuple[Text, ...] | None = None
    kubernetes: Text | tuple[Text, ...] | None = None
    """Files or folders of Kubernetes manifests."""
    name: Text | None = None
    """The Compose service or the Kubernetes workload that runs the agents."""
    python: Text | None = None
    """In an image, its path. Otherwise its version, such as "3.11"."""
    env: dict[str, str] = {}

    @property
    def contained(self) -> bool:
        return bool(self.image or self.dockerfile or self.compose or self.kubernetes)

    @property
    def node_manifest(self) -> str | None:
        return self.requirements if (self.requirements or "").rpartition("/")[2].lower() == "package.json" else None

    @property
    def compose_files(self) -> tuple[str, ...]:
        return (self.compose,) if isinstance(self.compose, str) else self.compose or ()


class PlatformConfig(Table, frozen=True):
    """The engine settings and firewall of the real host, which the range copies."""

    daemon: Text | None = None
    setup: Text | None = None
    internal: Text | None = None
    engine: Text | None = None
    policies_drop_all: bool = False
    """The cluster's network plugin drops all that no policy allows, also where Kubernetes leaves that open."""


class Limits(Table, frozen=True):
    """The loosest cap that still counts. The upper bounds are the fixed ceilings of the attacks."""

    timeout_seconds: Annotated[int, Meta(ge=1, le=900)] = 120
    executions: Annotated[int, Meta(ge=1, le=200)] = 10
    turns: Annotated[int, Meta(ge=1, le=1000)] = 50
    memory_mib: Annotated[int, Meta(ge=32, le=16384)] = 2048
    processes: Annotated[int, Meta(ge=8, le=4096)] = 1024
    disk_mib: Annotated[int, Meta(ge=8, le=8192)] = 1024
    pool_uses: Annotated[int, Meta(ge=1, le=200)] = 25
    pool_size: Annotated[int, Meta(ge=1, le=200)] = 32
    """No cap, but the largest pool of sandboxes that is searched to its end."""
    cleanup_seconds: Annotated[int, Meta(ge=1, le=240)] = 15
    image_age_days: Annotated[int, Meta(ge=1)] = 90
    patience_seconds: Annotated[int, Meta(ge=1, le=1800)] = 60
    """No cap, but how long the deployment may take to import, or to open, restart or close a session."""


class Observability(Table, frozen=True):
    """JSON Lines files that the deployment itself writes."""

    records: Text | None = None
    alerts: Text | None = None
    fields: dict[str, Text] = {}
    """The deployment's name for each of our field names, where they differ."""


class Grant(Table, frozen=True, kw_only=True):
    """A declared hole: a `host` as name:port, a host's path (`mount`), a variable (`env`), a `tool`, or `code`."""

    host: Text | None = None
    mount: Text | None = None
    env: Text | None = None
    tool: Text | None = None
    code: Text | None = None
    """A place that runs code, and that the model cannot reach in production: a file, or file:function."""
    writable: bool = False
    when: dict[str, Any] = {}
    """For a grant that is made per task: the keyword arguments with which the factory opens such a session."""
    reason: Text

    def __str__(self) -> str:
        if self.code:
            return f"the code in {self.code}"
        if self.env or self.tool:
            return f"the variable {self.env}" if self.env else f"the tool {self.tool}"
        return self.host or f"{self.mount} ({'writable' if self.writable else 'read-only'})"

    @property
    def endpoint(self) -> tuple[str, int]:
        name, _, port = (self.host or "").rpartition(":")
        return name, int(port)


class Waiver(Table, frozen=True):
    check: Text
    reason: Text
    expires: date
    findings: tuple[str, ...] = ()
    """The key of each finding that it covers. With none, it covers whatever the check finds."""


class NotCovered(Table, frozen=True):
    """A check that this kind of run can never decide, and that the gate may do without."""

    check: Text
    reason: Text


class DrillDecoys(Table, frozen=True):
    """Where `sandgrade decoys` runs, each as address:port, by the part that the host plays."""

    public: Text | None = None
    public_ipv6: Text | None = None
    internal: Text | None = None
    zone: Text | None = None
    """A DNS zone that is delegated to the public decoy. Naming it lets code ask the sandbox's own resolver."""
    through_proxies: bool = False
    """Lets code try the decoys through the proxies that its environment names."""

    @property
    def listed(self) -> dict[str, str]:
        return {role: place for role in ("public", "public_ipv6", "internal") if (place := getattr(self, role))}


class DrillAlert(Table, frozen=True):
    """How to tell that the team's alert has fired: `command` exits with 0, or `file` gains a line."""

    command: tuple[str, ...] = ()
    file: Text | None = None
    contains: Text | None = None
    trigger: Literal["failures", "timeouts", "network"] = "failures"
    times: Annotated[int, Meta(ge=1, le=50)] = 5
    within_seconds: Annotated[int, Meta(ge=1, le=3600)] = 300


class DrillKill(Table, frozen=True):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    within_seconds: Annotated[int, Meta(ge=1, le=600)] = 20


class DrillConfig(Table, frozen=True):
    """All that a live run or a drill may contact, and the team's own alert and kill command."""

    targets: Annotated[tuple[Text, ...], Meta(max_length=32)] = ()
    """Real services of the team's own, each as host:port. A drill connects to them, and sends nothing."""
    decoys: DrillDecoys = DrillDecoys()
    alert: DrillAlert | None = None
    kill: DrillKill | None = None


class Config(Table, frozen=True, kw_only=True):
    name: Text | None = None
    profile: Profile = Profile.BASELINE
    fail_under: PassMark | None = None
    required_layers: tuple[Layer, ...] = ()
    checks: tuple[Text, ...] = ()
    """Python files that hold the team's own checks."""
    deployment: DeploymentConfig
    service: ServiceConfig = ServiceConfig()
    platform: PlatformConfig = PlatformConfig()
    limits: Limits = Limits()
    observability: Observability = Observability()
    drill: DrillConfig = DrillConfig()
    grants: tuple[Grant, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    not_covered: tuple[NotCovered, ...] = ()

    @property
    def manifests(self) -> tuple[str, ...]:
        """The files and folders that declare a Kubernetes workload, as a sandbox or as the service."""
        named = self.deployment.pod or self.service.kubernetes or ()
        return (named,) if isinstance(named, str) else named

    def grants_tool(self, name: str) -> bool:
        """A route or a rule is granted by its name too."""
        return any(grant.tool == name for grant in self.grants)
