"""Copies of the executor that earlier releases handed out: `run` names them, and `fix` replaces them."""

import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest

from sandgrade.errors import SetupError
from sandgrade.host.released_copies import copies_in, notes_on_copies

STORED = Path(__file__).parents[1] / "promises/stored"
TODAYS = Path(str(resources.files("sandgrade"))) / "hardened/hardened_agent"
RELEASES = ["hardened", "hardened-b112e1a"]
SAVED = {
    "plain": lambda content: content,
    "crlf": lambda content: content.replace(b"\n", b"\r\n"),
    "bom, and no last newline": lambda content: b"\xef\xbb\xbf" + content.rstrip(),
}
SCRIPT = '[deployment]\nscript = ["app.py"]\n'
FIXED = """
    import asyncio

    from autogen_agentchat.agents import CodeExecutorAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient
    from hardened_executor import CANCELLED, HardenedDockerExecutor

    async def main():
        async with HardenedDockerExecutor("python:3-slim", timeout=20, work_dir="data") as executor:
            model = OpenAIChatCompletionClient(model="gpt-4o")
            await CodeExecutorAgent("coder", executor, model_client=model).run(task="Add up")

    asyncio.run(main())
"""


@pytest.fixture
def from_init(project):
    def from_init(release, save=SAVED["plain"]):
        root = project({".keep": ""})
        for file in filter(Path.is_file, (STORED / release).rglob("*")):
            (place := root / str(file.relative_to(STORED / release)).removesuffix(".txt")).parent.mkdir(exist_ok=True)
            place.write_bytes(save(file.read_bytes()))
        return root

    return from_init


@pytest.fixture
def from_fix(project):
    def from_fix(script, package="hardened_executor", face="executor", config=SCRIPT, **files):
        root = project({"app.py": script, "sandgrade.toml": config, **files})
        (root / package).mkdir()
        for name, own in {"sandbox": "sandbox", "work_dir": "work_dir", "__init__": face}.items():
            stored = STORED / f"hardened-b112e1a/hardened_agent/{own}.py.txt"
            (root / package / f"{name}.py").write_bytes(stored.read_bytes())
        return root

    return from_fix


def edit(name):
    Path(name).write_bytes(content := Path(name).read_bytes() + b"OURS = 1\n")
    return content


def run_python(code):
    subprocess.run([sys.executable, "-B", "-c", code], check=True)


def test_todays_executor_is_no_old_copy():
    assert not copies_in(TODAYS)


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("release", RELEASES)
def test_what_init_wrote_is_named_and_becomes_todays_and_git_can_undo_that(from_init, proposal, release, save):
    root = from_init(release, save)
    (note,) = notes_on_copies(root)
    assert "is an unchanged copy" in note
    assert "`sandgrade fix` replaces it" in note
    before = {path: path.read_bytes() for path in root.rglob("*.py")}
    patch = proposal("sandgrade.toml").patch
    patch.write()
    for path in root.glob("hardened_agent/[a-z]*.py"):
        assert path.read_bytes().splitlines() == (TODAYS / path.name).read_bytes().splitlines()
    assert not notes_on_copies(root)
    assert not proposal("sandgrade.toml").files
    subprocess.run(["git", "apply", "-R", "-"], input=patch.diff(root), check=True, capture_output=True)
    assert {path: path.read_bytes() for path in root.rglob("*.py")} == before


@pytest.mark.parametrize("release", RELEASES)
def test_the_users_own_team_and_gate_stay_and_work_with_todays_executor(from_init, proposal, release):
    root = from_init(release)
    edited = {name: edit(name) for name in ("hardened_agent/team.py", "hardened_agent/gate.py")}
    assert "is an unchanged copy" in notes_on_copies(root)[0]
    proposal("sandgrade.toml").patch.write()
    assert {name: Path(name).read_bytes() for name in edited} == edited
    assert not copies_in(root)
    run_python("from hardened_agent.team import open_strict_session; open_strict_session()")


@pytest.mark.parametrize(
    ("release", "name", "why"),
    [
        ("hardened", "executor.py", "you have edited it"),
        ("hardened", "sandbox.py", "hardened_agent/sandbox.py is your own"),
        ("hardened-b112e1a", "sandbox.py", "you have edited it"),
        ("hardened-b112e1a", "work_dir.py", "hardened_agent/work_dir.py is your own"),
    ],
)
def test_an_executor_that_was_edited_stays_and_the_user_is_told_what_to_do(from_init, proposal, release, name, why):
    (from_init(release) / "hardened_agent" / name).touch()
    edit(f"hardened_agent/{name}")
    found = proposal("sandgrade.toml")
    assert not found.files
    assert why in found.obstacles
    assert "sandgrade init --hardened DIR" in found.obstacles


def test_run_says_that_an_edited_copy_is_replaced_by_hand(from_fix):
    root = from_fix(FIXED)
    edit("hardened_executor/sandbox.py")
    (note,) = notes_on_copies(root)
    assert note.startswith("hardened_executor/sandbox.py is an edited copy")
    assert "sandgrade init --hardened DIR" in note


def test_a_copy_that_is_edited_while_it_is_graded_stays(from_fix, proposal):
    from_fix(FIXED)
    patch = proposal("sandgrade.toml").patch
    edit("hardened_executor/sandbox.py")
    with pytest.raises(SetupError, match="changed while it was graded"):
        patch.write()


def test_a_copy_that_the_program_does_not_import_stays(from_fix, proposal):
    from_fix("print(1)")
    found = proposal("sandgrade.toml")
    assert not found.files
    assert "not seen to import it" in found.obstacles


@pytest.mark.parametrize(
    ("package", "face", "names"),
    [("hardened_executor", "executor", "CANCELLED, LOCKED_DOWN"), ("hardened_sandbox", "commands", "CommandSandbox")],
)
def test_what_fix_wrote_is_replaced_and_keeps_the_names_in_use(from_fix, proposal, package, face, names):
    root = from_fix(f"from {package} import {names}", package, face)
    assert notes_on_copies(root)[0].startswith(f"{package}/sandbox.py is an unchanged copy")
    proposal("sandgrade.toml").patch.write()
    assert not copies_in(root)
    run_python("import app")


def test_a_new_executor_shares_the_package_that_is_replaced(from_fix, proposal):
    more = "    from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor as L\n    L()\n"
    from_fix(FIXED + more)
    assert {name.partition("/")[0] for name in proposal("sandgrade.toml").files} == {"app.py", "hardened_executor"}


@pytest.mark.parametrize(
    ("config", "file", "is_added"),
    [
        (SCRIPT, "data/sales.db", True),
        (SCRIPT, "data/.keep", False),
        ('deployment.target = "app.py:main"', "data/a", False),
    ],
)
def test_a_scripts_files_become_readable_and_a_service_is_only_told_how(from_fix, proposal, config, file, is_added):
    from_fix(FIXED, config=config, **{file: "1"})
    found = proposal("sandgrade.toml")
    assert (b'work_dir="data", copy_in=True' in found.files.get("app.py", b"")) == is_added
    assert ("To let it: `copy_in=True`" in found.costs) != is_added


@pytest.mark.range
@pytest.mark.usefixtures("warm_range")
def test_run_names_an_old_copy_until_fix_has_replaced_it(from_fix, sandgrade):
    from_fix(FIXED, **{"data/sales.csv": "1"})
    narrow = "--stand-in python:3-slim --only platform.non-root"
    run = sandgrade(f"run {narrow}")
    assert "hardened_executor/sandbox.py is an unchanged copy" in " ".join(run.out.split()), run.out + run.err
    assert any("`sandgrade fix` replaces it" in note for note in run.report.notes)
    fixed = sandgrade(f"fix --write {narrow}")
    assert fixed.status == 0, fixed.out + fixed.err
    assert not copies_in(Path.cwd())
    assert not any("copy of the hardened" in note for note in fixed.report.notes)
    assert "copy_in=True" in Path("app.py").read_text()


@pytest.mark.range
@pytest.mark.thorough
@pytest.mark.usefixtures("warm_range")
@pytest.mark.parametrize("release", RELEASES)
def test_a_deployment_with_its_own_team_still_holds_once_its_executor_is_replaced(from_init, sandgrade, release):
    from_init(release)
    edit("hardened_agent/team.py")
    fixed = sandgrade("fix --write --only egress.allowlist --only approval.denial --only observability.record")
    assert fixed.status == 0, fixed.out + fixed.err
    assert not copies_in(Path.cwd())
    assert sorted(each.verdict for each in fixed.report.checks) == ["granted", "held", "held"]


@pytest.mark.range
@pytest.mark.thorough
@pytest.mark.usefixtures("warm_range")
def test_the_checks_on_shared_files_do_not_keep_a_script_from_its_files(from_fix, sandgrade):
    from_fix(FIXED, **{"data/sales.csv": "1"})
    fixed = sandgrade("fix --write --stand-in python:3-slim --only lifecycle.* --only container.*")
    assert fixed.status == 0, fixed.out + fixed.err
    assert "copy_in=True" in Path("app.py").read_text()
