"""The range, from the host's side: one disposable container with no network and an engine of its own."""

import io
import tarfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from sandgrade.contracts.layout import ACCOUNT, INCOMING
from sandgrade.contracts.news import (
    Alive,
    Done,
    FromRange,
    ImageBrought,
    ImageWanted,
    News,
    RunPlan,
    SetUp,
    Stopped,
    read,
)
from sandgrade.contracts.platform_copy import PlatformCopy
from sandgrade.contracts.site import Plan
from sandgrade.errors import Fault, SetupError
from sandgrade.host.build.images import HARNESS_FOLDER, Images
from sandgrade.host.doctor import diagnoses
from sandgrade.host.range.container import range_container
from sandgrade.host.range.exec_stream import ExecStream
from sandgrade.host.range.image_supply import ImageSupply, kept_archive
from sandgrade.host.range.own_code import compiled_code, library
from sandgrade.host.range.project import Project
from sandgrade.system.programs import last_lines

# The supervisor sends a heartbeat every few seconds.
SILENCE_SECONDS = 120


class RangeSpec(Struct, frozen=True):
    """Jobs with the same spec can take turns in one range."""

    image: str
    platform: PlatformCopy
    memory_mib: int
    processes: int


class RangeLost(Fault):
    def __init__(self, last_words: str) -> None:
        super().__init__(f"The range stopped unexpectedly.\n{last_lines(last_words)}".strip(), diagnoses.DOCTOR)


def pack_for_a_range(images: Images) -> None:
    """What every range is sent. It needs only the sandbox image, so it can be made while the range's own is built."""
    kept_archive(images.client.images.get(images.sandbox()))
    compiled_code(images)


class Range:
    def __init__(self, images: Images, spec: RangeSpec) -> None:
        self.spec = spec
        self.image_failures: dict[str, SetupError] = {}
        self._client = images.client
        self._stand_ins: tuple[str, ...] = ()
        code = compiled_code(images)
        with ExitStack() as stack:
            container = stack.enter_context(range_container(self._client, spec.image, spec.memory_mib, spec.processes))
            self.id = str(container.id)
            self._supply = ImageSupply(images, self.id)
            self._client.api.put_archive(self.id, "/srv", code)
            supervisor = [f"{HARNESS_FOLDER}/bin/python", "-m", "sandgrade.venues.range.supervisor"]
            self._stream = ExecStream(self._client, self.id, supervisor, SILENCE_SECONDS)
            stack.callback(self._stream.close)
            self._messages = self._stream.messages()
            self._stream.send(SetUp(spec.platform).as_message())
            self._stack = stack.pop_all()

    def add_modules(self, sources: list[Path]) -> None:
        """Let services import these files and packages."""
        if sources:
            self._client.api.put_archive(self.id, "/srv", library((path.name, path) for path in sources))

    def run(self, plan: Plan, project: Project) -> Iterator[News]:
        """Run one job, and give what the range tells of it."""
        self._stand_ins = plan.stand_ins
        self.image_failures = {}
        try:
            self._client.api.put_archive(self.id, "/srv", _one_file(INCOMING.name, project.archive(ACCOUNT)))
            self._stream.send(RunPlan(plan).as_message())
        except OSError as error:
            raise RangeLost(str(error)) from error
        for message in self._messages:
            match read(message, FromRange):
                case ImageWanted() as wanted:
                    threading.Thread(target=self._bring, args=[wanted], daemon=True).start()
                case Done():
                    return
                case Alive():
                    pass
                case Stopped() as stopped:
                    self._keep_beside_image_failures(stopped.error)
                    yield stopped
                case news:
                    yield news
        lost = RangeLost(self._stream.errors.decode(errors="replace"))
        self._keep_beside_image_failures(lost)
        raise lost

    def close(self) -> None:
        self._stack.close()

    def _keep_beside_image_failures(self, error: SetupError) -> None:
        """A missing image is told in place of the error that it led to. An error that does not name it stays."""
        for reference, failure in list(self.image_failures.items()):
            if reference not in error.cause:
                self.image_failures[reference] = SetupError(
                    f"{error.cause}\nEarlier, and perhaps the cause: {failure.cause}",
                    f"{error.remedy}\n{failure.remedy}",
                )

    def _bring(self, wanted: ImageWanted) -> None:
        image = None
        try:
            image = self._supply.bring(wanted.reference, wanted.pull, self._stand_ins)
            # A client looks an image up before it pulls it.
            self.image_failures.pop(wanted.reference, None)
        except SetupError as error:
            self.image_failures[wanted.reference] = error
        except Exception as error:
            self.image_failures[wanted.reference] = diagnoses.explain(error)
        finally:
            with suppress(OSError):
                self._stream.send(ImageBrought(wanted.number, image).as_message())


def _one_file(name: str, data: bytes) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        entry = tarfile.TarInfo(name)
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()
