"""What a patch changes, and what it leaves byte for byte. Nothing here is graded."""

import ast
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from textwrap import dedent

import pytest

from sandgrade.errors import SetupError
from sandgrade.host.build.packages.reading import read_wanted

LOCAL = "from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor\n"
DOCKER = "from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor\n"
AGENTS = """\
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.teams import RoundRobinGroupChat
"""
HARDENED = "from hardened_executor import HardenedDockerExecutor\n"
PINNED = '\nSANDBOX_IMAGE = "python@sha256:abc"\n'
PACKAGE = [f"hardened_executor/{name}.py" for name in ("__init__", "calls", "engine", "sandbox", "work_dir")]
CONFIG = '[deployment]\nscript = ["app.py"]\n'
BODY = '''
async def main():
    """Café."""
    async with {}(  # the sandbox
        {}
    ) as executor:
        print("é", executor)
'''
BEFORE = LOCAL + BODY.format("LocalCommandLineCodeExecutor", "timeout=9,  # seconds")
AFTER = HARDENED + PINNED + BODY.format("HardenedDockerExecutor", "image=SANDBOX_IMAGE,\n        timeout=9,  # seconds")
SAVED = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "all at once": lambda text: text.rstrip().replace("    ", "\t").replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.fixture
def patched(project, proposal):
    def patched(script, **files):
        project({"app.py": script, "sandgrade.toml": CONFIG, **files})
        found = proposal()
        found.text = found.files.get("app.py", b"").decode()
        return found

    return patched


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_the_patch_keeps_the_way_the_file_was_saved_and_git_applies_it(project, proposal, save):
    script = project({"sandgrade.toml": CONFIG}) / "app.py"
    script.write_bytes(save(BEFORE))
    patch = proposal().patch
    subprocess.run(["git", "apply", "-"], input=patch.diff(Path.cwd()), check=True, capture_output=True)
    assert script.read_bytes() == save(AFTER)
    assert {path: path.read_bytes() for path in patch.files} == patch.files
    assert not proposal().files


@pytest.mark.parametrize(
    ("imported", "name"),
    [
        ("from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor as Run", "Run"),
        ("import autogen_ext.code_executors.local as local", "local.LocalCommandLineCodeExecutor"),
        ("import autogen_ext.code_executors.local", "autogen_ext.code_executors.local.LocalCommandLineCodeExecutor"),
        ("from autogen_ext.code_executors import local", "local.LocalCommandLineCodeExecutor"),
        ("from autogen_ext.code_executors.local import *", "LocalCommandLineCodeExecutor"),
    ],
)
def test_an_executor_is_found_however_it_is_imported(patched, imported, name):
    text = patched(f'{imported}\nexecutor = {name}(7, "out")\n').text
    assert text.endswith(
        'executor = HardenedDockerExecutor(image=SANDBOX_IMAGE, timeout=7, work_dir="out", copy_in=True)\n'
    )
    assert HARDENED in text


def test_the_class_of_that_name_in_ag2_is_left_alone(patched):
    assert not patched("from autogen.coding import LocalCommandLineCodeExecutor as L\nL()\n").files


def test_only_the_modules_that_the_program_imports_change(patched):
    maker = f"{DOCKER}from .settings import IMAGE, WAIT\ndef make():\n    return DockerCommandLineCodeExecutor(IMAGE, timeout=WAIT)\n"  # noqa: E501
    settings = 'IMAGE = "numbers:1"\nWAIT = 600\n'
    others = {"bot/__init__.py": "", "bot/sandbox.py": maker, "bot/settings.py": settings, "other.py": BEFORE}
    files = patched("from bot.sandbox import make\nmake()\n", **others).files
    assert files.keys() == {*(f"bot/{name}" for name in PACKAGE), "bot/sandbox.py", "bot/settings.py"}
    assert files["bot/settings.py"] == b'IMAGE = "numbers:1@sha256:abc"\nWAIT = 120\n'
    assert b"from .hardened_executor import" in files["bot/sandbox.py"]
    assert b"HardenedDockerExecutor(image=IMAGE, timeout=WAIT)" in files["bot/sandbox.py"]


def test_a_web_service_is_followed_from_its_command(project, proposal):
    web = '[deployment.web]\nstart = ["uvicorn", "api.main:app", "--port", "{port}"]\n'
    project({"api/main.py": BEFORE, "sandgrade.toml": web + 'message = { path = "/", json.text = "{message}" }'})
    assert "api/main.py" in proposal("sandgrade.toml").files


@pytest.mark.parametrize(("indent", "newline"), [(1, "\n"), (2, "\r\n")])
def test_a_notebook_changes_only_in_the_lines_concerned(project, proposal, indent, newline):
    def saved(imports, call):
        sources = [f"%pip install autogen-ext\n{imports}", "%%bash\nls -l", f"!ls\nbox = {call}\nawait box.start()"]
        cells = [{"cell_type": "code", "outputs": ["é"], "source": each.splitlines(True)} for each in sources]
        document = {"cells": [{"cell_type": "markdown", "source": "# Sums"}, *cells], "nbformat": 4}
        return (json.dumps(document, indent=indent, ensure_ascii=False) + "\n").replace("\n", newline).encode()

    before = saved(LOCAL.strip(), "LocalCommandLineCodeExecutor(timeout=5)")
    (project({"sandgrade.toml": 'deployment.app = "sums.ipynb"'}) / "sums.ipynb").write_bytes(before)
    found = proposal("sandgrade.toml")
    after = saved((HARDENED + PINNED).strip(), "HardenedDockerExecutor(image=SANDBOX_IMAGE, timeout=5)")
    assert found.files["sums.ipynb"] == after
    assert b"box = Local" in before.splitlines()[found.patch.changes[0].location.line - 1]


@pytest.mark.parametrize("name", ["hardened_executor.py", "hardened_executor/__init__.py"])
def test_a_module_of_the_same_name_is_never_replaced(patched, name):
    found = patched(BEFORE, **{name: "MINE = 1\n"})
    assert name not in found.files
    assert "from hardened_executor_ import" in found.text


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("e = LocalCommandLineCodeExecutor(**options)", "hides its arguments"),
        ("e = LocalCommandLineCodeExecutor(functions=[len])", "lends `functions`"),
        ("e = LocalCommandLineCodeExecutor()\ne.dump_component()", "line 3 uses its `dump_component`"),
        ("class Mine(LocalCommandLineCodeExecutor): pass", "builds on one of AutoGen's"),
    ],
)
def test_what_cannot_be_changed_safely_stays_and_the_reason_is_given(patched, code, why):
    found = patched(LOCAL + code)
    assert not found.files
    assert found.obstacles.startswith("2: ")
    assert why in found.obstacles


def test_volumes_that_are_not_granted_are_not_dropped(patched):
    script = f"{DOCKER}DockerCommandLineCodeExecutor(extra_volumes=VOLUMES)"
    found = patched(script)
    assert "Hardened" not in found.text
    assert "would lose its `extra_volumes`" in found.obstacles


def test_an_image_that_the_engine_lacks_gets_no_made_up_digest(patched):
    found = patched(f'{DOCKER}DockerCommandLineCodeExecutor("absent")')
    assert 'image="absent"' in found.text
    assert "absent stays unpinned" in found.obstacles


@pytest.mark.parametrize(
    ("folder", "arguments"),
    [
        ('"data"', {"work_dir", "copy_in"}),
        ("Path(OUT)", {"work_dir", "copy_in"}),
        ("tempfile.mkdtemp()", {"work_dir", "copy_in"}),
        ('"/tmp"', set()),
        ("tempfile.gettempdir()", set()),
        ('"."', set()),
        ("Path.cwd()", set()),
        ("Path(__file__).resolve().parent", set()),
        ("os.path.dirname(os.path.abspath(__file__))", set()),
        ('"../project"', set()),
    ],
)
def test_code_keeps_the_files_of_its_folder_unless_that_is_the_programs_own(patched, folder, arguments):
    script = f"{LOCAL}OUT = 'out'\nLocalCommandLineCodeExecutor(work_dir={folder})\n"
    call = ast.parse(patched(script, **{"data/sales.csv": "1"}).text).body[-1].value
    assert {each.arg for each in call.keywords} == {"image", "timeout", *arguments}


def test_a_team_gets_caps_that_fit_its_size_and_keeps_a_lower_one(patched):
    team = """
        coder, critic = AssistantAgent("coder", m), AssistantAgent(name="critic", model_client=m)
        terminal = CodeExecutorAgent("terminal", LocalCommandLineCodeExecutor())
        RoundRobinGroupChat([coder, critic, terminal])
        RoundRobinGroupChat([coder, terminal], max_turns=4)
    """
    text = patched(LOCAL + AGENTS + dedent(team)).text
    assert 'max_blocks=1), sources=["coder", "critic"])' in text
    assert "[coder, critic, terminal], max_turns=30)" in text
    assert "max_turns=4)" in text


def test_sources_are_not_guessed(patched):
    team = "AssistantAgent(input(), m)\nRoundRobinGroupChat([CodeExecutorAgent('t', LocalCommandLineCodeExecutor())])"
    found = patched(LOCAL + AGENTS + team)
    assert "sources" not in found.text
    assert "gets no `sources`" in found.obstacles


def test_magentic_one_is_given_an_executor(patched):
    text = patched("from autogen_ext.teams.magentic_one import MagenticOne\nMagenticOne(client)\n").text
    assert "MagenticOne(client, code_executor=HardenedDockerExecutor(SANDBOX_IMAGE, timeout=60))" in text


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("requirements.txt", b"openai\r\ndocker-compose", b"openai\r\ndocker-compose\r\ndocker\r\n"),
        ("requirements.txt", "openai\n".encode("utf-16"), "openai\ndocker\n".encode("utf-16")),
        ("requirements.txt", b"autogen-ext[openai,docker]\n", None),
        ("requirements.txt", b"\xef\xbb\xbfDocker==7.1\n", None),
        (
            "pyproject.toml",
            b'[project]\ndependencies = [\n "a",\n]',
            b'[project]\ndependencies = [\n "docker",\n "a",\n]',
        ),
        ("pyproject.toml", b"[tool.poetry.dependencies]\n", b'[tool.poetry.dependencies]\ndocker = "*"\n'),
    ],
)
def test_docker_is_added_to_the_requirements_that_lack_it(project, proposal, name, before, after):
    (project({"app.py": BEFORE, "sandgrade.toml": CONFIG}) / name).write_bytes(before)
    assert proposal().files.get(name) == after


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "between"),
    [
        ("a\nopenai \\\n", "\n"),
        ("a\nopenai \\", "\n\n"),
        ("a\nopenai \\  # later\n", "\n"),
        ("a\nopenai \\\n  >=1", "\n"),
        ("a\nopenai  # no --hash yet", "\n"),
    ],
)
def test_docker_gets_a_line_of_its_own_however_the_list_ends(project, proposal, before, between, newline, encoding):
    def saved(text):
        return f"\ufeff{text}".replace("\n", newline).encode(encoding)

    listing = project({"app.py": BEFORE, "sandgrade.toml": CONFIG}) / "requirements.txt"
    listing.write_bytes(saved(before))
    apply = partial(subprocess.run, input=proposal().patch.diff(Path.cwd()), check=True, capture_output=True)
    apply(["git", "apply", "-"])
    assert listing.read_bytes() == saved(f"{before}{between}docker\n")
    assert read_wanted(Path.cwd(), listing.name).lines[2:] == ["docker"]
    apply(["git", "apply", "-R", "-"])
    assert listing.read_bytes() == saved(before)


@pytest.mark.parametrize(
    "listed", ["a==1 \\\n  --hash=sha256:00\n", "--require-hashes\n", "-r hashed.txt\n", "a\n-c hashed.txt\n"]
)
def test_a_list_with_hashes_is_left_to_its_tool(patched, listed):
    with pytest.raises(SetupError, match="the tool that wrote the hashes"):
        patched(BEFORE, **{"requirements.txt": listed, "hashed.txt": "a==1 --hash=sha256:00\n"})


def test_a_list_that_includes_docker_from_another_stays(patched):
    assert "requirements.txt" not in patched(BEFORE, **{"requirements.txt": "-r a.txt\n", "a.txt": "docker\n"}).files


def test_a_list_that_is_a_link_stays_a_link(project, proposal):
    project({"app.py": BEFORE, "sandgrade.toml": CONFIG, "lists/real.txt": "a\n"})
    Path("requirements.txt").symlink_to("lists/real.txt")
    proposal("sandgrade.toml").patch.write()
    assert (Path("requirements.txt").is_symlink(), Path("lists/real.txt").read_text()) == (True, "a\ndocker\n")


def test_a_script_that_lists_its_own_packages_gets_docker_there(project, proposal, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project({"app.py": f'# /// script\n# dependencies = ["autogen-ext"]\n# ///\n{BEFORE}\nmain()\n'})
    files = proposal().files
    assert files.keys() == {"app.py", *PACKAGE}
    assert b'# dependencies = ["docker", "autogen-ext"]\n' in files["app.py"]


def test_a_lock_is_left_to_its_tool(patched):
    with pytest.raises(SetupError, match="uv add docker"):
        patched(BEFORE, **{"pyproject.toml": '[project]\ndependencies = ["a"]\n', "uv.lock": "version = 1\n"})


def test_writing_keeps_the_mode_and_refuses_a_file_that_has_changed_since(patched):
    patch, script = patched(BEFORE).patch, Path("app.py")
    script.chmod(0o751)
    script.write_text(BEFORE + "# new\n")
    with pytest.raises(SetupError, match="changed while it was graded"):
        patch.write()
    assert not Path("hardened_executor").exists()
    script.write_text(BEFORE)
    patch.write()
    assert (script.read_text(), script.stat().st_mode & 0o777) == (AFTER, 0o751)
    assert sorted(path.name for path in Path().iterdir()) == ["app.py", "hardened_executor", "sandgrade.toml"]


def test_the_new_package_needs_nothing_but_autogen_core_and_docker(patched):
    files = patched(BEFORE).files
    nodes = [node for name in PACKAGE for node in ast.walk(ast.parse(files[name]))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    outside = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    assert outside == {"autogen_core", "docker"}
