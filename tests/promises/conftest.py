import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def restore(tmp_path, monkeypatch):
    """restore(NAME, ...) puts stored files, or the contents of stored folders, in a new current folder."""
    (folder := tmp_path / "theirs").mkdir()
    monkeypatch.chdir(folder)

    def restore(*names):
        for source in (STORED / name for name in names):
            if source.is_dir():
                shutil.copytree(source, folder, dirs_exist_ok=True)
            else:
                shutil.copy(source, folder)
        for file in list(folder.rglob("*.py.txt")):
            file.rename(file.with_suffix(""))
        return folder

    return restore
