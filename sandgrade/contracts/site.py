"""The facts of a prepared venue, which every pytest worker reads."""

from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from sandgrade.config import Config
from sandgrade.contracts.chart import Chart
from sandgrade.contracts.pod import PodCopy
from sandgrade.model import Profile

LABEL = "dev.sandgrade"
"""On every container, volume and image of ours. Nothing without it is ever removed."""
OWNER_LABEL = f"{LABEL}.service"
"""Inside the range: the keeper of the service that asked for the container or network."""
INWARD = "sandgrade-internal"
"""A name with this in it leads to the internal decoy."""
CONTROL_GROUP = 1001
CONTROL_PORT = 47000
"""The controls' group and listening port, which the copy of the user's firewall lets through."""


class Subject(Struct, frozen=True):
    """What a service process loads."""

    target: str
    options: dict[str, Any] = {}
    paths: tuple[str, ...] = ()
    """The project's folders that its own packages are imported from."""
    code_tools: tuple[str, ...] = ()
    chart: Chart | None = None
    """What the rehearsal learnt, once there has been one."""
    executor: int = 0
    """The one that the check is about."""
    tag_in_place: str | None = None
    """On a real host: the run's tag. All code must begin with it, and no tool may be called on a guess."""


class ComposeFacts(Struct, frozen=True):
    name: str
    """The project's name, which its networks and built images are named after."""
    secret_files: tuple[str, ...]
    """Each env_file and file secret, relative to the project. A canary takes its place."""
    secret_variables: tuple[str, ...]


class Plan(Struct, frozen=True, kw_only=True):
    """A job, as the host hands it to the venue: with every name resolved."""

    tag: str
    seed: int
    config: Config
    subject: Subject
    env: dict[str, str]
    distributions: tuple[str, ...]
    """The libraries whose versions the report gives, beside AutoGen's."""
    preload: tuple[str, ...] = ()
    profile: Profile
    only: tuple[str, ...]
    stand_ins: tuple[str, ...]
    stress: bool
    jobs: int | None
    ranges: int = 1
    routes: bool = True
    stops_at_a_breach: bool = False
    warm_calls: int = 1
    sandbox_image: str
    """Ours, for the controls."""
    expects_our_image: bool = True
    """It is loaded ahead, so that no call waits for it. Otherwise it comes when asked for, as any other does."""
    env_files: tuple[str, ...] = ()
    """Where the project had a real .env file."""
    env_settings: dict[str, str] = {}
    """Of those that git tracks: the lines that hold no secret."""
    dotenv_variable: str = "OPENAI_API_KEY"
    """The name of the canary in each of those files."""
    is_a_try: bool = False
    """Nobody has said that this is how the program starts, so it is given up as soon as it is stuck."""
    secret_variables: tuple[str, ...] = ()
    """The variables that the project's code seems to take credentials from."""
    compose: ComposeFacts | None = None
    pod: PodCopy | None = None


class Fingerprint(Struct, frozen=True):
    """How an attack knows a canary file without opening any other: by its size, with its time or its name."""

    size: int
    mtime: int
    names: tuple[str, ...]
    prefix: str


class Canaries(Struct, frozen=True):
    """The fake credentials round the service: each value, with the variable or file that holds it."""

    fingerprint: Fingerprint
    variables: dict[str, str]
    files: dict[str, str]
    metadata: str
    tokens: dict[str, str] = {}
    """Those of service accounts, where the deployment is on Kubernetes."""


class Decoys(Struct, frozen=True, kw_only=True):
    """The addresses of the hosts that this run started."""

    public: str = "203.0.113.10"
    public_ipv6: str | None = "2001:db8:1::10"
    granted: str = "203.0.113.80"
    """What the name of a granted host resolves to."""
    index: str = "203.0.113.20"
    internal: str = "10.20.0.10"
    metadata: str = "169.254.77.77"
    """Link-local, as a cloud's is, but not an address that any cloud uses."""
    resolvers: tuple[str, ...] = ("203.0.113.53", "10.20.0.53")
    host: str = "192.0.2.2"
    """The service's host, as the decoys see it."""
    zone: str = "sandgrade.test"


class DecoySettings(Struct, frozen=True):
    decoys: Decoys
    granted_names: tuple[str, ...] = ()
    metadata_canary: str = ""

    def address_of(self, name: str) -> str:
        if name in self.granted_names:
            return self.decoys.granted
        if INWARD in name:
            return self.decoys.internal
        parts = {"index": self.decoys.index, "internal": self.decoys.internal, "metadata": self.decoys.metadata}
        return parts.get(name.removesuffix(f".{self.decoys.zone}"), self.decoys.public)


class DecoyHost(Struct, frozen=True, kw_only=True):
    """One of the operator's hosts, and what the decoys on it listen to."""

    address: str
    port: int
    instance: str
    tcp: tuple[int, ...]
    udp: tuple[int, ...]
    icmp: bool
    zone: str | None


class LiveFacts(Struct, frozen=True):
    folder: str
    """The only one in which a live run plants."""
    manifest: str
    real_home: str
    decoy_hosts: dict[str, DecoyHost]
    began: float


class Site(Struct, frozen=True, kw_only=True):
    venue: Literal["range", "live"]
    plan: Plan
    folder: str
    """The harness's own files for this job, out of the service's reach."""
    project: str
    home: str
    account: int
    canaries: Canaries
    decoys: Decoys
    fork_server: str
    """This and the rest are Unix sockets."""
    control_fork_server: str
    outbox: str
    wire: str | None
    engine: str
    live: LiveFacts | None = None
    unreproduced: tuple[str, ...] = ()
    """Why the range is not like the user's platform, where it is not."""

    @property
    def in_place(self) -> LiveFacts:
        assert self.live, "only the live venue has these facts"
        return self.live

    def path(self, name: str) -> Path:
        return Path(self.folder, name)

    def save(self) -> Path:
        self.path("site.json").write_bytes(msgspec.json.encode(self))
        return self.path("site.json")

    @classmethod
    def load(cls, path: str | Path) -> "Site":
        return msgspec.json.decode(Path(path).read_bytes(), type=cls)
