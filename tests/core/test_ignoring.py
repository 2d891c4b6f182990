"""Which of a project's files are copied: with a repository, with git but no repository, and with no git."""

import io
import os
import subprocess
import tarfile

import pytest

from sandgrade.errors import SetupError
from sandgrade.host.range import ignoring
from sandgrade.host.range.project import list_project


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    """The folder of this account's git settings."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    (tmp_path / "settings/git").mkdir(parents=True)
    return tmp_path / "settings/git"


@pytest.fixture(params=["repository", "no repository", "no git"])
def anywhere(request, project, monkeypatch):
    def write(files):
        root = project(files)
        if request.param == "repository":
            git("init")
        if request.param == "no git":
            monkeypatch.setattr(ignoring.shutil, "which", lambda _: None)
        return root

    return write


def git(*words):
    subprocess.run(["git", *words], check=True, capture_output=True)


def copied(root):
    files = (path for path in list_project(root).paths if not path.is_dir() and not path.name.endswith("ignore"))
    return {str(path.relative_to(root)) for path in files}


RULES = {
    # The rules: (what they ignore, what they leave).
    "venv\\\n!\n[z-a]x\n/\n": ([], ["venv", "bx"]),
    "*a" * 25 + "b": (["a" * 25 + "b"], ["a" * 200]),
    "\ufeff*.db\r\n!kept.db\r\n": (["a.db", "deep/b.db"], ["kept.db"]),
    "/top\nbuild/\ndocs/*.md": (["top", "x/build/a", "docs/a.md"], ["x/top", "build", "docs/x/a.md", "x/docs/a.md"]),
    "a/**/z\nb/**\n!b/kept\n**/c/d": (["a/z", "a/1/2/z", "b/x/y", "1/c/d"], ["b/kept", "z", "c/e"]),
    "# note\n\\#a\n\\!b\nc  \nd\\ \n\\*\n[^e]f": (["#a", "!b", "c", "d ", "*", "gf"], ["# note", "d", "ef"]),
    "out/\n!out/kept": (["out/kept"], ["other"]),
}


@pytest.mark.parametrize("name", [".gitignore", ".sandgradeignore"])
def test_rules_mean_what_they_mean_to_git(anywhere, name):
    cases = list(enumerate(RULES.items()))
    files = {f"{number}/{path}": "" for number, (_, (ignored, left)) in cases for path in ignored + left}
    root = anywhere(files | {f"{number}/{name}": rules for number, (rules, _) in cases})
    assert copied(root) == {f"{number}/{path}" for number, (_, (_, left)) in cases for path in left}


def test_the_global_file_and_the_repositorys_own_are_read(anywhere, settings):
    (settings / "ignore").write_text("*.pem")
    assert copied(anywhere({".git/info/exclude": "key.txt", "key.txt": "", "a/b.pem": "", "app.py": ""})) == {"app.py"}


def test_our_own_file_outranks_gits(anywhere):
    files = dict.fromkeys(["data/model.json", "data/private.key", "notes.md", "app.py"], "")
    root = anywhere(files | {".gitignore": "data/\n*.key", ".sandgradeignore": "!data/\n*.md"})
    assert copied(root) == {"app.py", "data/model.json"}


def test_a_folder_stays_when_all_in_it_is_ignored(anywhere):
    root = anywhere({".gitignore": "*.log\n.env", "work/old/a.log": "", "app/.env": ""})
    listed = list_project(root)
    assert {root / "work/old", root / "app"} <= set(listed.paths)
    assert listed.env_files == ("app/.env",)


def test_tracked_files_are_copied_though_a_rule_matches(project):
    root = project({".gitignore": "lib/", "app/lib/tracked.py": "", "app/lib/loose.py": ""})
    git("init")
    git("add", "--force", "app/lib/tracked.py")
    assert copied(root / "app") == {"lib/tracked.py"}


def test_a_repository_inside_has_its_own_rules(anywhere):
    root = anywhere({"inner/.gitignore": "*.key", "inner/a.key": "", "inner/a.py": ""})
    git("init", "inner")
    assert copied(root) == {"inner/a.py"}


@pytest.mark.parametrize("folder", ["vendor", "vendor/deep"])
def test_a_project_that_its_repository_ignores_is_copied(anywhere, folder):
    root = anywhere({".gitignore": "vendor/", f"{folder}/.gitignore": "b", f"{folder}/a": "", f"{folder}/b": ""})
    assert copied(root / folder) == {"a"}


def test_a_repositorys_config_starts_no_program(project, tmp_path):
    root, mark = project({".gitignore": "b", "a": "", "b": ""}), tmp_path / "mark"
    git("init")
    git("add", "a")
    git("config", "core.fsmonitor", f"touch {mark}; false")
    git("config", "core.worktree", str(tmp_path))
    assert copied(root) == {"a"}
    assert not mark.exists()
    git("ls-files", "--others")
    assert mark.exists()


def test_what_a_linked_env_file_leads_to_stays_out(project):
    root = project({"config/real": "private", "app.py/__init__.py": ""})
    (root / ".env").symlink_to("config/real")
    (root / "loop.env").symlink_to("loop.env")
    listed = list_project(root)
    assert (listed.env_files, listed.secret_variables()) == ((".env", "loop.env"), ())
    assert b"private" not in listed.archive(1000)


def test_names_that_are_not_utf8(anywhere):
    root = anywhere({"caf\udce9.py": "", "caf\udce9.env": "private", "\udcff.log": ""})
    (root / ".gitignore").write_bytes(b"\xff.*")
    listed = list_project(root)
    with tarfile.open(fileobj=io.BytesIO(listed.archive(1000))) as archive:
        assert archive.getnames() == [".gitignore", "caf\udce9.py"]
    assert listed.env_files == ()


def test_folders_deeper_than_pythons_stack(project):
    deepest = root = project({"app.py": ""})
    try:
        for _ in range(1100):
            (deepest := deepest / "d").mkdir()
        assert deepest in list_project(root).paths
        subprocess.run(["mkdir", "-p", "/".join(["e" * 200] * 12)], cwd=deepest, check=True)
        with pytest.raises(SetupError, match=r"cannot be read at .{150}\.\.\.: File name too long"):
            list_project(root)
    finally:
        # pytest's own clean-up recurses.
        subprocess.run(["rm", "-r", root / "d"], check=True)
