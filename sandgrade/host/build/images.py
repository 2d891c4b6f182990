"""Our images. Each is built on first use, and tagged with a hash of what went into it."""

import hashlib
import io
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import IO, Any

from docker import DockerClient
from docker.errors import APIError, BuildError, ImageNotFound

from sandgrade.contracts.site import LABEL
from sandgrade.contracts.symptoms import NotInstalled
from sandgrade.errors import SetupError
from sandgrade.host.build.base_image import SUITE, make_base
from sandgrade.host.build.cache import cache_folder, making, scratch
from sandgrade.host.build.environment import Requirements, autogen_requirements, harness_requirements
from sandgrade.host.build.eviction import PREFIX as PREFIX
from sandgrade.host.build.eviction import evict, name_of, note_use
from sandgrade.host.build.layers import add_layer, import_system
from sandgrade.host.build.named_engine import engine_layer, find_engine
from sandgrade.host.build.node_packages import COMPILERS, NEEDS_COMPILERS, digest_of, node_layer
from sandgrade.host.build.package_layer import environment_layer
from sandgrade.host.build.packages.building import Builder
from sandgrade.host.build.side_by_side import side_by_side
from sandgrade.host.build.workshop import kept, layer_made_by
from sandgrade.host.doctor import diagnoses
from sandgrade.host.job import Progress
from sandgrade.host.range import host_engine
from sandgrade.host.range.project import Project
from sandgrade.system.programs import last_lines

BASE = f"{PREFIX}base:{SUITE}"
HARNESS_FOLDER = "/opt/harness"
SERVICE_FOLDER = "/opt/service"
# Well within the default limit of container.image-fresh, which judges our sandbox image too.
REBUILD_SECONDS = 30 * 24 * 3600
PROXY_PASSWORD = re.compile(r"\w+_proxy=.*@", re.IGNORECASE)
NEEDS_DEBIAN = "A build needs Debian's packages. Check that containers on this engine can reach them."
JUPYTER = Requirements(("jupyter-kernel-gateway", "ipykernel"))
SERVERS = {"jupyter": JUPYTER, "swerex": Requirements(("swe-rex==1.4.0",))}
SETTINGS = {
    "range": (
        "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8",
        'CMD ["sh", "/opt/sandgrade/entry.sh"]',
    ),
    "sandbox": ("ENV PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8", 'CMD ["python3"]'),
}


class Images:
    def __init__(self, client: DockerClient, progress: Progress) -> None:
        self.client = client
        self.progress = progress
        self._failures: dict[str, Exception] = {}

    @cached_property
    def info(self) -> diagnoses.Facts:
        return dict(self.client.info())

    def named(self, name: str) -> str | None:
        """The tag of the image of ours that a deployment may name, such as "sandbox"."""
        if name in SERVERS:
            return self.server(name)
        makers = {"sandbox": self.sandbox, "proxy": self.proxy}
        return makers[name]() if name in makers else None

    def id_of(self, name: str) -> str | None:
        return self.client.images.get(tag).id if (tag := self.named(name)) else None

    def base(self) -> str:
        with self._making("base"):
            if not self._exists(BASE):
                self._require_room()
                self.progress.step("Making the base image (first use only)")
                make_base(self.client, f"{PREFIX}base")
        return BASE

    def sandbox(self) -> str:
        return self._system("sandbox", _sandbox_tag(), {})

    def proxy(self) -> str:
        def make(folder: Path, tag: str) -> None:
            def program() -> Path:
                with self._follow("proxy", tag, {}, ()) as layer:
                    return kept(layer, folder / "layer.tar")

            add_layer(self.client, *side_by_side(self.sandbox, program), tag)

        return self._made_once(_tag("proxy", (_script("proxy"), _sandbox_tag())), make)

    def builder(self) -> str:
        uv = Requirements((f"uv=={metadata.version('uv')}",))

        def install(context: Path) -> None:
            uv.install(context / "packages", self.info["Architecture"])

        return self.build("builder", {"RANGE": self.tools()}, uv.digest(), install)

    def jupyter(self) -> str:
        return self.server("jupyter")

    def server(self, name: str) -> str:
        """The sandbox image, with a server that runs code."""

        def install(context: Path) -> None:
            SERVERS[name].install(context / "packages", self.info["Architecture"])

        return self.build(name, {"SANDBOX": self.sandbox()}, SERVERS[name].digest(), install)

    def with_programs(self, parent: str, packages: tuple[str, ...]) -> str:
        return self.build("programs", {"PARENT": parent, "PACKAGES": " ".join(packages)}) if packages else parent

    def with_node_packages(self, parent: str, project: Project, manifest: str) -> str:
        """`parent` has Node. A compiler is fetched only for a project whose install has been seen to need one."""
        folder = (project.root / manifest).parent

        def make(work: Path, tag: str) -> None:
            try:
                layer = node_layer(self.client, parent, project, folder, work)
            except NotInstalled as error:
                if not NEEDS_COMPILERS.search(error.cause):
                    raise
                layer = node_layer(self.client, self.with_programs(parent, COMPILERS), project, folder, work)
            add_layer(self.client, parent, layer, tag)

        return self._made_once(_tag("node", (parent, digest_of(project, folder))), make)

    def from_dockerfile(self, project: Project, dockerfile: str) -> str:
        """Its context is the project as a range gets it, so no secret enters the image."""

        def make(_: Path, tag: str) -> None:
            context = {"fileobj": io.BytesIO(project.archive(0)), "custom_context": True, "dockerfile": dockerfile}
            remedy = "Build it with `docker build`, and name the image as `[service] image`."
            self._build_dockerfile(tag, remedy, labels={LABEL: "image"}, **context)

        return self._made_once(_tag("service", (dockerfile, project.digest())), make)

    def with_engine(self, parent: str, reference: str | None) -> str:
        """The parent, with the engine that is in the image `reference`."""
        if not reference:
            return parent
        image = find_engine(self.client, reference, self.progress)
        diagnoses.require_architecture(reference, image.attrs, self.info)

        def make(folder: Path, tag: str) -> None:
            add_layer(self.client, parent, engine_layer(self.client, reference, image, parent, folder), tag)

        return self._made_once(_tag("engine", (parent, image.id)), make)

    def tools(self) -> str:
        """The range's image, before any Python package is in it."""
        return self._system("range", _tools_tag(), {"/opt/sandgrade": _source("range")})

    def range(self, service: Requirements, programs: tuple[str, ...] = ()) -> str:
        """Its packages are prepared while the images below it are built, and those only if it is missing.

        A package that has no wheel is built with the Debian packages in `programs`.
        """
        harness = self._layer(_tools_tag(), self.tools, HARNESS_FOLDER, harness_requirements())
        note_use(self.client, harness[0])
        _, make = self._layer(*harness, SERVICE_FOLDER, service, programs)
        return make()

    def build(
        self, name: str, arguments: Mapping[str, str], salt: str = "", fill: Callable[[Path], None] | None = None
    ) -> str:
        """Build images/NAME. `fill` adds files to the context, and `salt` stands for them in the hash."""

        def make(context: Path, tag: str) -> None:
            shutil.copytree(_source(name), context, dirs_exist_ok=True)
            if fill:
                fill(context)
            # The image inherits our label from the base. A Dockerfile that starts from scratch sets it again.
            self._build_dockerfile(tag, NEEDS_DEBIAN, path=str(context), buildargs=dict(arguments), nocache=True)

        return self._made_once(_tag(name, _recipe(name, arguments, salt)), make)

    def _system(self, name: str, tag: str, given: Mapping[str, Path]) -> str:
        """An image of one layer: the base, as its recipe leaves it."""

        def make(_: Path, tag: str) -> None:
            with self._follow(name, tag, given, ("/etc", "/usr", "/var")) as system:
                import_system(self.client, system, tag, SETTINGS[name])

        return self._made_once(tag, make)

    def _follow(
        self, recipe: str, tag: str, given: Mapping[str, Path], volumes: tuple[str, ...]
    ) -> AbstractContextManager[IO[bytes]]:
        return layer_made_by(
            self.client,
            _script(recipe),
            image=self.base(),
            cause=f"The image {tag} could not be built",
            remedy=NEEDS_DEBIAN,
            given=given,
            volumes=volumes,
            online=True,
        )

    def _layer(
        self,
        parent: str,
        make_parent: Callable[[], str],
        folder: str,
        requirements: Requirements,
        programs: tuple[str, ...] = (),
    ) -> tuple[str, Callable[[], str]]:
        """The tag of the parent with these packages, and what makes it."""

        def prepare(packages: Path, tag: str) -> Path:
            builder = Builder(self.client, lambda: self.with_programs(self.builder(), programs))

            def install() -> None:
                try:
                    requirements.install(packages, self.info["Architecture"], builder)
                except NotInstalled:
                    raise
                except SetupError as error:
                    raise NotInstalled(error.cause, error.remedy) if requirements.project else error from None

            side_by_side(self.sandbox, install)
            return environment_layer(self.client, self.sandbox(), packages, folder, tag, requirements)

        def make(context: Path, tag: str) -> None:
            _, layer = side_by_side(make_parent, lambda: prepare(context / "packages", tag))
            add_layer(self.client, parent, layer, tag)

        tag = _tag("environment", (parent, folder, requirements.digest()))
        return tag, partial(self._made_once, tag, make)

    def _made_once(self, tag: str, make: Callable[[Path, str], None]) -> str:
        with self._making(name_of(tag)):
            if not self._exists(tag):
                evict(self.client)
                self._require_room()
                self.progress.step(f"Building {tag} (first use only)")
                with scratch() as context:
                    make(context, tag)
                self.client.api.tag(tag, tag.partition(":")[0], "latest")
            note_use(self.client, tag)
        return tag

    @contextmanager
    def _making(self, name: str) -> Iterator[None]:
        """Several steps may wait for one image. If it fails, they do not each try again."""
        with making(name):
            if name in self._failures:
                raise self._failures[name]
            try:
                yield
            except Exception as error:
                self._failures[name] = error
                raise

    def _build_dockerfile(self, tag: str, remedy: str, **how: Any) -> None:
        try:
            self.client.images.build(tag=tag, forcerm=True, timeout=host_engine.API_TIMEOUT_SECONDS, **how)
        except BuildError as error:
            log = "".join(str(entry.get("stream", "")) for entry in error.build_log)
            diagnoses.raise_if_disk_full(f"{error.msg}\n{last_lines(log, 4)}".strip())
            raise SetupError(f"The image {tag} could not be built: {error.msg}\n{last_lines(log)}", remedy) from error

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


def _script(recipe: str) -> str:
    return "".join(_source(f"recipes/{name}.sh").read_text(encoding="utf-8") for name in ("common", recipe))


def _sandbox_tag() -> str:
    return _tag("sandbox", (BASE, _script("sandbox"), SETTINGS["sandbox"], time.time() // REBUILD_SECONDS))


def _tools_tag() -> str:
    return _tag("range", (BASE, _script("range"), SETTINGS["range"], _recipe("range", {})))


def _recipe(name: str, arguments: Mapping[str, str], salt: str = "") -> object:
    return [path.read_bytes() for path in sorted(_source(name).iterdir()) if path.is_file()], arguments, salt


def _tag(name: str, recipe: object) -> str:
    return f"{PREFIX}{name}:{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


@diagnoses.explained()
def build_all(progress: Progress) -> list[str]:
    images = Images(host_engine.connect(), progress)
    proxy, environment = side_by_side(images.proxy, lambda: images.range(autogen_requirements()))
    return [images.base(), images.sandbox(), proxy, images.tools(), environment]
