"""Packs the user's project for the range, without its ignored files or its real .env."""

import io
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from sandgrade.contracts.site import ComposeFacts
from sandgrade.errors import SetupError

MAX_BYTES = 256 << 20
MAX_FILES = 50_000
NEVER_COPIED = frozenset(
    ".git .hg .hypothesis .mypy_cache .pytest_cache .ruff_cache .tox __pycache__ node_modules sandgrade-out".split()
)
ENV_FILE = re.compile(r"\.envrc|.*\.env|\.env[._-](?!(example|sample|template|dist)$).*", re.IGNORECASE)
SECRET_VARIABLE = re.compile(rb"""["']([A-Z][A-Z0-9_]*_(?:KEY|TOKEN|SECRET|PASSWORD))["']""")

IgnoreRules = list[tuple[Path, GitIgnoreSpec]]


@dataclass(frozen=True)
class Project:
    root: Path
    paths: tuple[Path, ...] = ()
    env_files: tuple[str, ...] = ()
    compose: ComposeFacts | None = None

    def secret_variables(self) -> tuple[str, ...]:
        sources = (path.read_bytes() for path in self.paths if path.suffix == ".py" and not path.is_symlink())
        names = {name.decode() for source in sources for name in SECRET_VARIABLE.findall(source)}
        return tuple(sorted(names.union(self.compose.secret_variables if self.compose else ())))

    def archive(self, account: int) -> bytes:
        def as_the_service(entry: tarfile.TarInfo) -> tarfile.TarInfo:
            return entry.replace(uid=account, gid=account, uname="", gname="", mode=entry.mode | 0o200, deep=False)

        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for path in self.paths:
                archive.add(path, path.relative_to(self.root), recursive=False, filter=as_the_service)
        return packed.getvalue()


def list_project(root: Path, compose: ComposeFacts | None = None) -> Project:
    paths, env_files, size = [], list(compose.secret_files if compose else ()), 0
    withheld = {root / name for name in env_files}
    try:
        for path in _walk(root, _inherited_rules(root)):
            if path in withheld:
                continue
            if _is_env_file(path):
                env_files.append(str(path.relative_to(root)))
                continue
            paths.append(path)
            size += path.lstat().st_size
            if size > MAX_BYTES or len(paths) > MAX_FILES:
                raise SetupError(
                    f"The project in {root} is too large to copy into the range: the limits are "
                    f"{MAX_BYTES >> 20} MiB and {MAX_FILES:,} files, and were passed at {path.relative_to(root)}.",
                    "List what the deployment does not need in .gitignore or .sandgradeignore.",
                )
    except OSError as error:
        raise SetupError(f"The project cannot be read: {error}.", "List that path in .sandgradeignore.") from error
    return Project(root, tuple(paths), tuple(env_files), compose)


def _is_env_file(path: Path) -> bool:
    return bool(ENV_FILE.fullmatch(path.name)) and not path.is_dir()


def _walk(folder: Path, rules: IgnoreRules) -> Iterator[Path]:
    rules = rules + _rules_in(folder)
    entries = sorted(folder.iterdir())
    # A .env may be a link to a file of any name.
    behind_env = {path.resolve() for path in entries if path.is_symlink() and _is_env_file(path)}
    for path in entries:
        is_folder = path.is_dir() and not path.is_symlink()
        if _is_env_file(path):
            yield path
        elif path.name in NEVER_COPIED or path in behind_env or _is_ignored(path, is_folder, rules):
            continue
        elif is_folder and not (path / "pyvenv.cfg").exists():
            yield path
            yield from _walk(path, rules)
        elif path.is_symlink() or path.is_file():
            yield path


def _is_ignored(path: Path, is_folder: bool, rules: IgnoreRules) -> bool:
    """The nearest rule that matches decides."""
    for folder, spec in reversed(rules):
        ignored = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
        if ignored is not None:
            return ignored
    return False


def _rules_in(folder: Path) -> IgnoreRules:
    lists = (folder / name for name in (".gitignore", ".sandgradeignore"))
    return [
        (folder, GitIgnoreSpec.from_lines(path.read_text(encoding="utf-8-sig", errors="replace").splitlines()))
        for path in lists
        if path.is_file()
    ]


def _inherited_rules(root: Path) -> IgnoreRules:
    """Those of the repository round the project, unless they ignore the project itself, as they do a virtual env."""
    rules: IgnoreRules = []
    for folder in [] if (root / ".git").exists() else root.parents:
        rules = _rules_in(folder) + rules
        if (folder / ".git").exists():
            return [] if _is_ignored(root, True, rules) else rules
    return []
