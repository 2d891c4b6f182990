from pathlib import Path

import pytest

from sandgrade.host.targets import resolve_target


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Writes files into an empty current folder."""
    (folder := tmp_path / "bot").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SANDGRADE_CACHE", str(tmp_path / "cache"))

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return write


@pytest.fixture
def found(repository):
    """What `sandgrade run [ARGUMENT]` would grade among these files."""

    def find(files, argument=None):
        repository(files)
        return resolve_target(argument)

    return find
