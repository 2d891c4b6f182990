"""The files that the hardened executor copies to and from its `work_dir`."""

import asyncio
import io
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock

from sandgrade.contracts.site import LABEL
from sandgrade.hardened.hardened_agent import work_dir
from sandgrade.hardened.hardened_agent.executor import HardenedDockerExecutor
from sandgrade.hardened.hardened_agent.work_dir import WorkDir
from sandgrade.host.build.images import Images
from sandgrade.host.job import Quiet
from sandgrade.host.range import host_engine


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


def test_only_plain_files_come_out_and_none_leaves_the_folder(work):
    names = ["../outside/a", f"{work.parent}/outside/b", "door/c", "window", ".git/config", "x\x1b[2J", "./plots/1.png"]
    WorkDir(work).unpack(archive_of(dict.fromkeys(names, b"theirs") | {"link": "/etc"}))
    assert sorted(path.name for path in work.iterdir()) == ["door", "plots", "window"]
    assert [path.read_text() for path in (work.parent / "outside").iterdir()] == ["mine"]
    assert (work / "plots/1.png").stat().st_mode & 0o7111 == 0


def test_no_link_or_hidden_file_goes_in_and_nothing_goes_twice(work):
    for name in ("data.csv", ".env"):
        (work / name).write_text("1")
    folder = WorkDir(work)
    with tarfile.open(fileobj=io.BytesIO(folder.pack())) as archive:
        assert archive.getnames() == ["data.csv"]
    assert not folder.pack()


@pytest.mark.parametrize("cap", ["MAX_COPIED_BYTES", "MAX_COPIED_FILES"])
def test_the_cap_counts_over_all_calls(work, monkeypatch, cap):
    monkeypatch.setattr(work_dir, cap, 2)
    folder = WorkDir(work)
    for name in "aab":
        folder.unpack(archive_of({name: b"1"}))
    with pytest.raises(OSError, match="too much"):
        folder.unpack(archive_of({"c": b"1"}))
    assert not (work / "c").exists()


@pytest.mark.parametrize("folder", [".", "..", Path(asyncio.__file__).parent])
def test_a_folder_that_holds_the_program_is_refused(folder):
    with pytest.raises(ValueError, match="a folder of its own"):
        HardenedDockerExecutor("any", work_dir=folder)


@pytest.mark.range
@pytest.mark.parametrize("copy_in", [True, False])
def test_code_reads_the_folder_only_if_told_and_its_files_outlast_a_fresh_sandbox(work, copy_in):
    with closing(host_engine.connect()) as client:
        image = Images(client, Quiet()).id_of("sandbox")
    (work / "in.txt").write_text("1")
    sandbox = HardenedDockerExecutor(image, fresh=True, work_dir=work, copy_in=copy_in, labels={LABEL: "test"})

    async def count_twice():
        try:
            for _ in range(2):
                await sandbox.execute_code_blocks([CodeBlock("echo $(ls) >> seen", "sh")], CancellationToken())
        finally:
            await sandbox.stop()

    asyncio.run(count_twice())
    assert (work / "seen").read_text().count("in.txt") == 2 * copy_in
