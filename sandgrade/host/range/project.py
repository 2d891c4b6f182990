"""Packs the user's project for the range, without its ignored files, its real .env or the secrets in its key files."""

import hashlib
import io
import os
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sandgrade.contracts.compose import OVERRIDE_NAMES
from sandgrade.contracts.site import ComposeFacts
from sandgrade.discovery.node_programs import SUFFIXES
from sandgrade.discovery.settings import prefix_in
from sandgrade.errors import SetupError
from sandgrade.host.range.ignoring import ignored_by_git, inherited_rules, rules_above, rules_in, verdict
from sandgrade.host.range.key_files import KeyFiles, read_key_files
from sandgrade.host.range.key_names import key_names_in
from sandgrade.host.range.newer_compose import for_the_range
from sandgrade.llm.answers import KEY

MAX_BYTES = 256 << 20
MAX_FILES = 50_000
NEVER_COPIED = frozenset(
    ".git .hg .hypothesis .mypy_cache .pytest_cache .ruff_cache .tox __pycache__ node_modules sandgrade-out".split()
)
ENV_FILE = re.compile(r"\.envrc|.*\.env|\.env[._-](?!(example|sample|template|dist)$).*", re.IGNORECASE)
STREAMLIT_SECRETS = (".streamlit", "secrets.toml")
SOURCES = (".py", *SUFFIXES)
TEXTS = (*SOURCES, ".ipynb", ".sh", ".toml", ".json", ".yaml", ".yml", ".ini", ".cfg")
KEY_SETTING = re.compile(r"""(?i)(api[_-]?key["']? *[:=] *(?:["']|(?=[\w<])(?!os\b|None|null)))[^"'\n#,]*""")
TAKES_EXTRAS = re.compile(r"""extra["']? *[:=] *["'](ignore|allow)""")
OWN_RULES = ".sandgradeignore"


@dataclass(frozen=True)
class Project:
    root: Path
    paths: tuple[Path, ...] = ()
    env_files: tuple[str, ...] = ()
    compose: ComposeFacts | None = None
    settings: str = ""
    """What the config and the command hand to the service, as text."""
    from_examples: dict[Path, str] = field(default_factory=dict)
    """The files that only the range has, each with its text."""

    @cached_property
    def key_files(self) -> KeyFiles:
        return read_key_files(self.paths, self.settings)

    @cached_property
    def texts(self) -> dict[Path, str]:
        """Of its source and its settings, to look for names in."""
        files = (path for path in self.paths if path.suffix.lower() in TEXTS and _is_plain_file(path))
        return {path: path.read_text("latin-1") for path in files} | self.from_examples

    def secret_variables(self) -> tuple[str, ...]:
        sources = (text for path, text in self.texts.items() if path.suffix in SOURCES)
        names = {name for source in sources for name in key_names_in(source)}
        return tuple(sorted(names.union(self.compose.secret_variables if self.compose else ())))

    def dotenv_variable(self) -> str:
        """The name of the canary in a .env file. Pydantic's settings refuse a file with one that they do not know."""
        for text in self.texts.values():
            if "BaseSettings" in text and "env_file" in text and not TAKES_EXTRAS.search(text):
                secret = re.search(r"(?im)^ +(\w*(?:key|secret|password|token)) *: *(?:Optional\[)?\w*str", text)
                return (prefix_in(text) + secret[1]).upper() if secret else "# API_KEY"
        return "OPENAI_API_KEY"

    def digest(self, is_wanted: Callable[[Path], bool] = bool) -> str:
        files = (path for path in self.paths if is_wanted(path) and _is_plain_file(path))
        named = [(path.relative_to(self.root), hashlib.sha256(path.read_bytes()).digest()) for path in files]
        return hashlib.sha256(ascii(named).encode()).hexdigest()

    def archive(self, account: int) -> bytes:
        def as_the_service(entry: tarfile.TarInfo) -> tarfile.TarInfo:
            return entry.replace(uid=account, gid=account, uname="", gname="", mode=entry.mode | 0o200, deep=False)

        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for path in self.paths:
                name = str(path.relative_to(self.root))
                data = self.key_files.faked.get(path)
                if self.compose and path.suffix.lower() in (".yaml", ".yml") and _is_plain_file(path):
                    data = for_the_range(data or path.read_bytes())
                if data is not None:
                    entry = as_the_service(archive.gettarinfo(path, name))
                    entry.type, entry.size = tarfile.REGTYPE, len(data)
                    archive.addfile(entry, io.BytesIO(data))
                else:
                    archive.add(path, name, recursive=False, filter=as_the_service)
            for path, text in self.from_examples.items():
                entry = as_the_service(tarfile.TarInfo(str(path.relative_to(self.root))))
                entry.size = len(data := text.encode())
                archive.addfile(entry, io.BytesIO(data))
        return packed.getvalue()


def with_examples(project: Project, examples: Mapping[str, str]) -> Project:
    """A program may refuse its example's placeholder for a key, so each key is made up."""
    texts = {}
    for name, example in examples.items():
        path, source = (Path(os.path.normpath(project.root / each)) for each in (name, example))
        if not (source in project.paths and _is_plain_file(source) and path.parent in (project.root, *project.paths)):
            raise SetupError(
                f"`[service] examples` cannot make {_shown(name)} from {_shown(example)}.",
                "The example must be a file that is copied to the range, and the copy must be in one of its folders.",
            )
        if path not in project.paths:
            data = project.key_files.faked.get(source) or source.read_bytes()
            texts[path] = KEY_SETTING.sub(rf"\g<1>{KEY}", data.decode("utf-8-sig", "replace"))
    return replace(project, from_examples=texts) if texts else project


def list_project(root: Path, compose: ComposeFacts | None = None, settings: str = "") -> Project:
    paths, env_files, size = [], list(compose.secret_files if compose else ()), 0
    withheld, real_root = {root / name for name in env_files}, os.path.realpath(root)
    try:
        # A developer's override is often ignored, and Compose reads it all the same.
        for path in _walk(root, wanted=OVERRIDE_NAMES if compose else ()):
            if path in withheld:
                continue
            if _holds_secrets(path):
                # Streamlit's need no canary: what is missing from them is made up.
                env_files += [str(path.relative_to(root))] * (path.parts[-2:] != STREAMLIT_SECRETS)
                # It may be a link to a file of any name.
                withheld.add(root / os.path.relpath(os.path.realpath(path), real_root))
                continue
            paths.append(path)
            size += path.lstat().st_size
            if size > MAX_BYTES or len(paths) > MAX_FILES:
                raise SetupError(
                    f"The project in {_shown(root)} is too large to copy into the range: the limits are "
                    f"{MAX_BYTES >> 20} MiB and {MAX_FILES:,} files, and were passed at "
                    f"{_shown(path.relative_to(root))}.",
                    f"List what the deployment does not need in {OWN_RULES}, which is written like a .gitignore.",
                )
    except OSError as error:
        cause = f"The project cannot be read at {_shown(error.filename or root)}: {error.strerror}."
        raise SetupError(cause, f"List that path in {OWN_RULES}.") from error
    # A name that is not UTF-8 cannot be told to the range, so that file is left out with no canary in its place.
    named = tuple(name for name in env_files if not re.search("[\udc80-\udcff]", name))
    return Project(root, tuple(sorted(set(paths) - withheld)), named, compose, settings)


def _walk(root: Path, wanted: tuple[str, ...]) -> Iterator[Path]:
    """Where git has no answer for a folder, `by_git` is None, and the .gitignore files are read here."""
    unwanted = sorted(NEVER_COPIED)
    pending = [(root, ignored_by_git(root, unwanted), inherited_rules(root), rules_above(root, OWN_RULES))]
    while pending:
        folder, by_git, gits, own = pending.pop()
        gits, own = gits + rules_in(folder / ".gitignore", folder), own + rules_in(folder / OWN_RULES, folder)
        for path in sorted(folder.iterdir()):
            is_folder = not path.is_symlink() and path.is_dir()
            ignored = verdict(gits, path, is_folder) if by_git is None else path in by_git
            ours = verdict(own, path, is_folder)
            if _holds_secrets(path):
                yield path
            elif path.name in NEVER_COPIED or ours or (ours is None and ignored and path.name not in wanted):
                continue
            elif is_folder and not (path / "pyvenv.cfg").exists():
                yield path
                # git looks neither into another repository, nor into a folder that only we take back.
                nested = ignored_by_git(path, unwanted) if (path / ".git").exists() else None if ignored else by_git
                pending.append((path, nested, gits, own))
            elif path.is_symlink() or path.is_file():
                yield path


def _holds_secrets(path: Path) -> bool:
    return bool(ENV_FILE.fullmatch(path.name) or path.parts[-2:] == STREAMLIT_SECRETS) and not path.is_dir()


def _is_plain_file(path: Path) -> bool:
    return not path.is_symlink() and path.is_file()


def _shown(path: str | Path) -> str:
    text = os.fsencode(path).decode(errors="backslashreplace")
    return text if len(text) < 200 else f"{text[:150]}..."
