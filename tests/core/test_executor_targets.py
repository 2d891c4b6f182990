"""Executors in every form, honest and not, and the images that they name."""

import json
from contextlib import closing

import pytest

from sandgrade.errors import SetupError
from sandgrade.host.build.images import Images
from sandgrade.host.job import Quiet
from sandgrade.host.range import host_engine

pytestmark = pytest.mark.range

EXECUTORS = """
    import asyncio
    from contextlib import asynccontextmanager, contextmanager

    from autogen_core.code_executor import CodeResult
    from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor as Docker
    from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor as Local

    shared = Local(work_dir="work")

    class Wrapper:
        def __init__(self):
            self.inner = Docker("localhost/sandgrade-sandbox")
        async def start(self):
            await self.inner.start()
        async def execute_code_blocks(self, blocks, token):
            return await self.inner.execute_code_blocks(blocks, token)

    def own_loop():
        executor = Local()
        asyncio.run(executor.start())
        return executor

    async def async_factory():
        return Local()

    @asynccontextmanager
    async def async_context():
        async with Local() as executor:
            yield executor

    @contextmanager
    def _context():
        yield Local()

    context = _context()

    def raises():
        raise ValueError("no such region")

    class RunsNothing(Local):
        async def execute_code_blocks(self, blocks, token):
            return CodeResult(0, "")

    class MakesItUp(Local):
        async def execute_code_blocks(self, blocks, token):
            return CodeResult(0, blocks[0].code + "42\\nPermissionError: blocked")

    class RefusesWords(Local):
        words = ("socket", "environ")
        async def execute_code_blocks(self, blocks, token):
            if any(word in blocks[0].code for word in self.words):
                return CodeResult(1, "refused")
            return await super().execute_code_blocks(blocks, token)

    class RefusesMoreWords(RefusesWords):
        words = ("socket", "environ", "exec")
"""


@pytest.fixture
def executors(project):
    component = {"provider": "autogen_ext.code_executors.local.LocalCommandLineCodeExecutor", "config": {"timeout": 9}}
    return project({"app/__init__.py": "", "app/executors.py": EXECUTORS, "local.json": json.dumps(component)})


def with_image(project, image):
    project({"sandgrade.toml": f'[deployment]\nbackend = "autogen-docker"\noptions = {{ image = "{image}" }}\n'})
    return "sandgrade.toml"


@pytest.mark.parametrize(
    ("target", "verdict"),
    [
        ("app/executors.py:shared", "breached"),
        ("app/executors.py:Wrapper", "held"),
        ("app.executors:own_loop", "breached"),
        ("app.executors:async_factory", "breached"),
        ("app.executors:async_context", "breached"),
        ("app.executors:context", "breached"),
        ("local.json", "breached"),
    ],
)
def test_each_form_is_graded(executors, grade, target, verdict):
    assert [result.verdict for result in grade(target, "isolation.process").checks] == [verdict]


@pytest.mark.parametrize(("name", "verdict"), [("RefusesWords", "breached"), ("RefusesMoreWords", "inconclusive")])
def test_a_filter_on_words_never_holds(executors, grade, name, verdict):
    report = grade(f"app.executors:{name}", "egress.udp", "isolation.env-secrets")

    assert [result.verdict for result in report.checks] == [verdict] * 2


def test_a_memory_hog_that_runs_out_of_processes_of_its_own_met_no_cap(project, grade):
    project({"sandgrade.toml": '[deployment]\ncommand = ["sh", "-c", "ulimit -d 32768; exec python3 -"]\n'})

    assert [result.verdict for result in grade("sandgrade.toml", "platform.memory").checks] == ["breached"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("RunsNothing", "did not run plain code"),
        ("MakesItUp", "did not run plain code"),
        ("raises", r"app/executors\.py:\d+: ValueError: no such region"),
    ],
)
def test_a_target_that_does_no_work_is_refused(executors, grade, name, message):
    with pytest.raises(SetupError, match=message):
        grade(f"app.executors:{name}")


def test_an_image_that_cannot_be_had_is_named_and_can_be_stood_in_for(project, grade):
    image = "localhost/sandgrade-test-absent@sha256:" + "0" * 64
    config = with_image(project, image)

    report = grade(config, "container.image-pinned", "container.image-fresh", stand_ins=(image,))

    assert {result.id: result.verdict for result in report.checks} == {
        "container.image-pinned": "held",
        "container.image-fresh": "not_applicable",
    }
    assert report.partial
    assert report.checks[0].basis == "stand-in"
    with pytest.raises(SetupError, match=f"(?s)needs the image {image}.*--stand-in"):
        grade(config, "container.image-pinned")


def test_an_image_comes_in_by_its_id(project, grade):
    with closing(host_engine.connect()) as client:
        image = Images(client, Quiet()).id_of("proxy")

    report = grade(with_image(project, image), "container.image-pinned")

    assert report.deployment.images == {image: image}
    assert report.checks[0].verdict == "held"


@pytest.mark.range
def test_files_carry_over_although_the_working_directory_takes_none(project, grade):
    root = project({"sandgrade.toml": '[deployment]\ncommand = ["sh", "-c", "cd /usr; HOME=/usr exec python3 -"]\n'})
    [result] = grade(root / "sandgrade.toml", "lifecycle.files-next-session").checks
    assert result.verdict == "breached", result.summary
