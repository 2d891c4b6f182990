"""The files that the hardened executor copies to and from its `work_dir`."""

import asyncio
import errno
import io
import os
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from sandgrade.hardened.hardened_agent import work_dir
from sandgrade.hardened.hardened_agent.sandbox import Block, DockerSandbox
from sandgrade.hardened.hardened_agent.work_dir import NotSaved, WorkDir

INSERT = Block("import sqlite3; sqlite3.connect('sales.db').executescript('insert into sales values (1)')")


def archive_of(files):
    """A text is the target of a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size, entry.mode = len(content), 0o4777
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture
def work(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("mine")
    (work := tmp_path / "work").mkdir()
    (work / "door").symlink_to(tmp_path / "outside")
    (work / "window").symlink_to(tmp_path / "outside/secret")
    return work


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def database(path, size=0):
    with (connection := sqlite3.connect(path)):
        connection.execute("create table sales (item)")
        connection.execute("insert into sales values (zeroblob(?))", [size])
    return closing(connection)


def test_only_plain_files_come_out_and_none_leaves_the_folder(work):
    names = ["../outside/a", f"{work.parent}/outside/b", ".git/config", "__pycache__/a.pyc", "./1.png"]
    WorkDir(work, False).unpack(archive_of(dict.fromkeys(names, b"theirs") | {"link": "/etc"}))
    assert (names_in(work), names_in(work.parent / "outside")) == (["1.png", "door", "window"], ["secret"])
    assert (work / "1.png").stat().st_mode & 0o7111 == 0


@pytest.mark.parametrize("copy_in", [True, False])
@pytest.mark.parametrize(
    "files", [{"door/c": b"x"}, {"door/secret": b"x"}, {"window": b"x"}, {".env": b"x"}, {"pipe": b"x"}, {"a": "/etc"}]
)
def test_what_the_host_has_and_cannot_be_copied_is_not_written_and_the_call_is_told(work, files, copy_in):
    for name in ("a", ".env"):
        (work / name).write_text("mine")
    os.mkfifo(work / "pipe")
    (folder := WorkDir(work, copy_in)).pack()
    with pytest.raises(NotSaved, match="its name is taken"):
        folder.unpack(archive_of(({"a": b"mine"} if copy_in else {}) | files))
    assert [path.read_text() for path in (work / "a", work / ".env", *(work / "door").iterdir())] == ["mine"] * 3


def test_a_name_with_a_control_character_is_not_saved_and_is_shown_as_text(work):
    with pytest.raises(NotSaved, match=r"'x\\x1b\[2J' was not saved"):
        WorkDir(work, False).unpack(archive_of({"x\x1b[2J": b"1", "at 9\u202fAM.png": b"1"}))
    assert names_in(work) == ["at 9\u202fAM.png", "door", "window"]


def test_no_link_or_hidden_file_goes_in_and_nothing_goes_twice(work):
    for name in ("data.csv", ".env"):
        (work / name).write_text("1")
    (work / "out").mkdir()
    folder = WorkDir(work, True)
    with tarfile.open(fileobj=io.BytesIO(folder.pack()[1])) as archive:
        assert archive.getnames() == ["data.csv", "out"]
    assert folder.pack() == ([], b"")


@pytest.mark.parametrize("cap", ["MAX_BYTES", "MAX_FILES"])
def test_the_cap_is_on_growth_over_all_containers(work, monkeypatch, cap):
    monkeypatch.setattr(work_dir, cap, 2)
    folder = WorkDir(work, False)
    for content in (b"1", b"2", b"3"):
        folder.unpack(archive_of({"a": content, "b": content}))
    folder.forget_the_sandbox()
    with pytest.raises(NotSaved, match="may add at most"):
        folder.unpack(archive_of({"c": b"1"}))
    assert not (work / "c").exists()


def test_code_cannot_nest_folders_deeper_than_the_host_can_walk(work):
    with pytest.raises(NotSaved, match="folders deep"):
        WorkDir(work, False).unpack(archive_of({"a/" * 999 + "b": b"1"}))


def test_a_folder_that_is_too_large_is_not_copied_in(work, monkeypatch):
    monkeypatch.setattr(work_dir, "MAX_BYTES", 2)
    (work / "a").write_text("123")
    with pytest.raises(OSError, match="too much to copy in"):
        WorkDir(work, True).pack()


@pytest.mark.parametrize("failing", range(4))
def test_a_disk_that_fills_midway_leaves_every_file_as_it_was(tmp_path, monkeypatch, failing):
    for name in "bc":
        (tmp_path / name).write_text("mine")
    (folder := WorkDir(tmp_path, True)).pack()
    syncs = iter(range(4))

    def fsync(_):
        if next(syncs) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(NotSaved, match="No space left"):
        folder.unpack(archive_of(dict.fromkeys("abc", b"theirs")))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "mine", "c": "mine"}


def test_of_two_sessions_that_make_the_same_update_the_second_is_told(tmp_path):
    (tmp_path / "count").write_text("0")
    first, second = WorkDir(tmp_path, True), WorkDir(tmp_path, True)
    first.pack(), second.pack()
    first.unpack(archive_of({"count": b"1"}))
    with pytest.raises(NotSaved, match="changed by someone else"):
        second.unpack(archive_of({"count": b"1"}))


@pytest.mark.parametrize("folder", [".", "..", Path(asyncio.__file__).parent])
def test_a_folder_that_holds_the_program_is_refused(folder):
    with pytest.raises(ValueError, match="a folder of its own"):
        DockerSandbox("any", work_dir=folder)


@pytest.mark.range
def test_a_file_that_was_not_copied_in_is_never_replaced(sandboxes, tmp_path):
    with database(tmp_path / "sales.db"):
        (tmp_path / "sales.csv").write_text("a,b\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    connect, append = Block("import sqlite3; sqlite3.connect('sales.db')"), Block("echo 1,2 >>sales.csv", "sh")

    async def run():
        async with sandboxes(work_dir=tmp_path, max_output=1) as sandbox:
            for block, name in ((connect, "sales.db"), (append, "sales.csv"), (append, "sales.csv")):
                exit_code, output = await sandbox.run([Block("print('long')"), block])
                assert (exit_code, f"'{name}' would replace a file that was not copied in" in output) == (1, True)
            with pytest.raises(OSError, match="not copied in"):
                await sandbox.write_file("sales.csv", b"")
            assert await sandbox.run([Block("ls", "sh")]) == (0, "")

    asyncio.run(run())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.range
def test_eight_inserts_into_a_large_database_are_all_kept_and_an_open_connection_sees_them(sandboxes, tmp_path):
    async def run():
        async with sandboxes(work_dir=tmp_path, copy_in=True) as sandbox:
            return [await sandbox.run([INSERT]) for _ in range(8)]

    with database(tmp_path / "sales.db", 12_000_000) as connection:
        (tmp_path / "sales.db").chmod(0o600)
        assert asyncio.run(run()) == [(0, "")] * 8
        assert connection.execute("select count(*) from sales").fetchone() == (9,)
    assert (names_in(tmp_path), (tmp_path / "sales.db").stat().st_mode & 0o777) == (["sales.db"], 0o600)


@pytest.mark.range
def test_files_outlast_a_fresh_sandbox_and_a_hard_link_is_a_file(sandboxes, tmp_path):
    sandbox = sandboxes(fresh=True, work_dir=tmp_path, copy_in=True)
    for code in ("echo 1 >>a", "echo 2 >>a; ln a b"):
        assert asyncio.run(sandbox.run([Block(code, "sh")])) == (0, "")
    assert [(tmp_path / name).read_text() for name in "ab"] == ["1\n2\n"] * 2


@pytest.mark.range
@pytest.mark.parametrize("code", ["truncate -s 1T b", "echo 1 >b; chmod 0 b", "mkdir b; touch b/c; chmod 500 b; rm in"])
def test_files_that_cannot_be_saved_fail_the_call_and_not_the_next(sandboxes, tmp_path, code):
    (tmp_path / "in").touch()

    async def run():
        async with sandboxes(work_dir=tmp_path, copy_in=True) as sandbox:
            exit_code, output = await sandbox.run([Block(f"touch a; {code}", "sh")])
            assert (exit_code, "No file was saved" in output, names_in(tmp_path)) == (1, True, ["in"])
            assert await sandbox.run([Block("ls", "sh")]) == (0, "in\n")

    asyncio.run(run())
