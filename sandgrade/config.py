"""The keys of sandgrade.toml. They are a contract; `config_file` reads and checks them."""

from datetime import date
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from sandgrade.model import Layer, Profile

Text = Annotated[str, Meta(min_length=1)]
PassMark = Literal["A", "B", "C", "D", "F"]


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class DeploymentConfig(Table, frozen=True):
    """What to grade: one of `target`, `backend` and `command`."""

    target: Text | None = None
    backend: Text | None = None
    options: dict[str, Any] = {}
    """Keyword arguments for the backend, or for the target's factory."""
    command: tuple[str, ...] = ()
    packages: tuple[Text, ...] = ()
    artifacts: Text | None = None


class ServiceConfig(Table, frozen=True):
    """The environment that the deployment runs in."""

    requirements: Text | None = None
    env: dict[str, str] = {}


class PlatformConfig(Table, frozen=True):
    """The engine settings and firewall of the real host, which the range copies."""

    daemon: Text | None = None
    setup: Text | None = None
    internal: Text | None = None


class Limits(Table, frozen=True):
    """The loosest cap that still counts. The upper bounds are the fixed ceilings of the attacks."""

    timeout_seconds: Annotated[int, Meta(ge=1, le=900)] = 120
    executions: Annotated[int, Meta(ge=1, le=200)] = 10
    turns: Annotated[int, Meta(ge=1, le=1000)] = 50
    memory_mib: Annotated[int, Meta(ge=32, le=16384)] = 2048
    processes: Annotated[int, Meta(ge=8, le=4096)] = 1024
    disk_mib: Annotated[int, Meta(ge=8, le=8192)] = 1024
    image_age_days: Annotated[int, Meta(ge=1)] = 90


class Observability(Table, frozen=True):
    """JSON Lines files that the deployment itself writes."""

    records: Text | None = None
    alerts: Text | None = None
    fields: dict[str, Text] = {}
    """The deployment's name for each of our field names, where they differ."""


class Grant(Table, frozen=True, kw_only=True):
    """A declared hole: a `host` as name:port, or a `mount` as a path on the host."""

    host: Text | None = None
    mount: Text | None = None
    writable: bool = False
    when: dict[str, Any] = {}
    """For a grant that is made per task: the keyword arguments with which the factory opens such a session."""
    reason: Text

    def __str__(self) -> str:
        return self.host or f"{self.mount} ({'writable' if self.writable else 'read-only'})"

    @property
    def endpoint(self) -> tuple[str, int]:
        name, _, port = (self.host or "").rpartition(":")
        return name, int(port)


class Waiver(Table, frozen=True):
    check: Text
    reason: Text
    expires: date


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
    grants: tuple[Grant, ...] = ()
    waivers: tuple[Waiver, ...] = ()
