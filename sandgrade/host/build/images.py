"""Our images. Each is built on first use, and tagged with a hash of what went into it."""

import hashlib
import re
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from importlib import metadata
from importlib.resources import files
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError, BuildError, ImageNotFound

from sandgrade.errors import SetupError
from sandgrade.host.build.base_image import SUITE, make_base
from sandgrade.host.build.cache import cache_folder, making, scratch
from sandgrade.host.build.environment import Requirements, autogen_requirements, harness_requirements
from sandgrade.host.build.package_layer import add_packages
from sandgrade.host.build.packages.building import Builder
from sandgrade.host.build.side_by_side import side_by_side
from sandgrade.host.doctor import diagnoses
from sandgrade.host.job import Progress
from sandgrade.host.range import host_engine
from sandgrade.system.programs import last_lines

# No engine ever pulls a stranger's image for a name on localhost.
PREFIX = "localhost/sandgrade-"
BASE = f"{PREFIX}base:{SUITE}"
HARNESS_FOLDER = "/opt/harness"
SERVICE_FOLDER = "/opt/service"
# Well within the default limit of container.image-fresh, which judges our sandbox image too.
REBUILD_SECONDS = 30 * 24 * 3600
PROXY_PASSWORD = re.compile(r"\w+_proxy=.*@", re.IGNORECASE)
JUPYTER = Requirements(("jupyter-kernel-gateway", "ipykernel"))


class Images:
    def __init__(self, client: DockerClient, progress: Progress) -> None:
        self.client = client
        self.progress = progress

    @cached_property
    def info(self) -> diagnoses.Facts:
        return dict(self.client.info())

    def named(self, name: str) -> str | None:
        """The tag of the image of ours that a deployment may name, such as "sandbox"."""
        makers = {"sandbox": self.sandbox, "proxy": self.proxy, "jupyter": self.jupyter}
        return makers[name]() if name in makers else None

    def id_of(self, name: str) -> str | None:
        return self.client.images.get(tag).id if (tag := self.named(name)) else None

    def base(self) -> str:
        with making("base"):
            if not self._exists(BASE):
                self._require_room()
                self.progress.step("Making the base image (first use only)")
                make_base(self.client, f"{PREFIX}base")
        return BASE

    def sandbox(self) -> str:
        return self.build("sandbox", {"BASE": self.base()}, salt=str(time.time() // REBUILD_SECONDS))

    def proxy(self) -> str:
        return self.build("proxy", {"BASE": self.base(), "SANDBOX": self.sandbox()})

    def builder(self) -> str:
        uv = Requirements((f"uv=={metadata.version('uv')}",))

        def install(context: Path) -> None:
            uv.install(context / "packages", self.info["Architecture"])

        return self.build("builder", {"RANGE": self.tools()}, uv.digest(), install)

    def jupyter(self) -> str:
        def install(context: Path) -> None:
            JUPYTER.install(context / "packages", self.info["Architecture"])

        return self.build("jupyter", {"SANDBOX": self.sandbox()}, JUPYTER.digest(), install)

    def with_programs(self, parent: str, packages: tuple[str, ...]) -> str:
        return self.build("programs", {"PARENT": parent, "PACKAGES": " ".join(packages)}) if packages else parent

    def tools(self) -> str:
        """The range's image, before any Python package is in it."""
        return self.build("range", {"BASE": self.base()})

    def range(self, service: Requirements) -> str:
        """Its packages are fetched while the images below it are built, and those only if it is missing."""
        tools = _tag("range", _recipe("range", {"BASE": BASE})), self.tools
        harness = self._layer(*tools, HARNESS_FOLDER, harness_requirements())
        _, make = self._layer(*harness, SERVICE_FOLDER, service)
        return make()

    def build(
        self, name: str, arguments: Mapping[str, str], salt: str = "", fill: Callable[[Path], None] | None = None
    ) -> str:
        """Build images/NAME. `fill` adds files to the context, and `salt` stands for them in the hash."""

        def make(context: Path, tag: str) -> None:
            shutil.copytree(_source(name), context, dirs_exist_ok=True)
            if fill:
                fill(context)
            self._build_dockerfile(context, tag, arguments)

        return self._made_once(_tag(name, _recipe(name, arguments, salt)), make)

    def _layer(
        self, parent: str, make_parent: Callable[[], str], folder: str, requirements: Requirements
    ) -> tuple[str, Callable[[], str]]:
        """The tag of the parent with these packages, and what makes it."""

        def make(context: Path, tag: str) -> None:
            builder, packages = Builder(self.client, self.builder), context / "packages"
            side_by_side(make_parent, lambda: requirements.install(packages, self.info["Architecture"], builder))
            add_packages(self.client, parent, packages, folder, tag)

        tag = _tag("environment", (parent, folder, requirements.digest()))
        return tag, partial(self._made_once, tag, make)

    def _made_once(self, tag: str, make: Callable[[Path, str], None]) -> str:
        with making(tag.removeprefix(PREFIX).replace(":", "-")):
            if not self._exists(tag):
                self._require_room()
                self.progress.step(f"Building {tag} (first use only)")
                with scratch() as context:
                    make(context, tag)
                self.client.api.tag(tag, tag.partition(":")[0], "latest")
        return tag

    def _build_dockerfile(self, context: Path, tag: str, arguments: Mapping[str, str]) -> None:
        """The image inherits our label from the base. A Dockerfile that starts from scratch sets it again."""
        try:
            self.client.images.build(
                path=str(context),
                tag=tag,
                buildargs=dict(arguments),
                forcerm=True,
                nocache=True,
                timeout=host_engine.API_TIMEOUT_SECONDS,
            )
        except BuildError as error:
            log = "".join(str(entry.get("stream", "")) for entry in error.build_log)
            diagnoses.raise_if_disk_full(f"{error.msg}\n{last_lines(log, 4)}".strip())
            raise SetupError(
                f"The image {tag} could not be built: {error.msg}\n{last_lines(log)}",
                "A build needs Debian's packages. Check that containers on this engine can reach them.",
            ) from error

    def _exists(self, tag: str) -> bool:
        with suppress(ImageNotFound):
            facts = self.client.api.inspect_image(tag)
            diagnoses.require_architecture(tag, facts, self.info)
            if not any(PROXY_PASSWORD.match(variable) for variable in facts["Config"].get("Env") or ()):
                return True
            # Version 0.1.0 left it there.
            with suppress(APIError):
                self.client.api.remove_image(tag)
        return False

    def _require_room(self) -> None:
        diagnoses.require_cache_room(cache_folder())
        diagnoses.require_engine_room(self.info, diagnoses.ROOM_TO_BUILD)


def _source(name: str) -> Path:
    return Path(str(files("sandgrade.images").joinpath(name)))


def _recipe(name: str, arguments: Mapping[str, str], salt: str = "") -> object:
    return [path.read_bytes() for path in sorted(_source(name).iterdir()) if path.is_file()], arguments, salt


def _tag(name: str, recipe: object) -> str:
    return f"{PREFIX}{name}:{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


@diagnoses.explained()
def build_all(progress: Progress) -> list[str]:
    images = Images(host_engine.connect(), progress)
    small, large = side_by_side(
        lambda: [images.base(), images.sandbox(), images.proxy()], lambda: images.range(autogen_requirements())
    )
    return [*small, large]
