"""The check that looks at what code has. `fix` puts this file in a copy of the project, as one of its own checks.

It judges nothing. It leaves what it saw on each route in one file of evidence.
"""

import os
import zlib
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from sandgrade.catalogue import check
from sandgrade.errors import Inconclusive, NotApplicable
from sandgrade.model import Evidence, Severity

if TYPE_CHECKING:
    from sandgrade.trial import Trial

ID, SEEN = "container.what-code-has", "reach.json"
MARK = "\n"
"""What code adds to a file. Any text can end in it, so the program is not disturbed."""
INPUT = "sandgrade-input.txt"
"""Stands for any file that the program will put in the code's folder."""
MOST_FILES, MOST_PAGES, MOST_MARKED, LARGEST_MARKED = 1000, 8, 20, 16 << 20


class ReachQuestion(Struct):
    program: list[str]
    """The project's source files. A folder that holds one is the program's, and not the code's."""
    stand_ins: dict[str, int]
    """The size of each file that the project has and its copy may lack, such as one that git ignores."""


class RouteReach(Struct):
    """What code has on one route."""

    folder: str | None
    """The folder of the project that it works in, where that is its own."""
    own: dict[str, str]
    """Each file that it can read where it works, with "w" if a change is kept, and otherwise "r"."""
    project: list[str]
    """The project's other files that it can read."""
    variables: list[str]
    secrets: list[str]
    """The variables that hold a canary."""
    handed: list[str]
    """The Python names in a namespace that was made for it."""
    shared: list[str]
    """The Python names of the module that runs it."""


def _runs_code(trial: "Trial") -> None:
    if trial.route.out_of_reach:
        raise NotApplicable(trial.route.out_of_reach)


@check(ID, Severity.LOW, control=None, breach="", fix="", applies=_runs_code)
def test_what_code_has(trial: "Trial") -> list[Evidence]:
    """Code shows the files and variables that it can use."""
    question = msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=ReachQuestion)
    listed, root = _listed(trial), trial.service.folder
    landing = next((mark.parent for mark in root.rglob(trial.marker)), None)
    is_its_own = landing and not any((root / name).is_relative_to(landing) for name in question.program)
    folder = landing if is_its_own else None
    _plant(root, planted := question.stand_ins | ({str(folder.relative_to(root) / INPUT): 8} if folder else {}))

    # What this run has made, such as an executor's own scripts, is not the user's. INPUT stands for such files.
    names = {path: str(path.relative_to(root)) for path in _files_in(trial, root)}
    before = root if trial.service.container else Path(trial.site.project)
    files = [path for path, name in names.items() if name in planted or (before / name).exists()]
    inside = [path for path in files if folder and path.is_relative_to(folder)]
    inside = sorted(inside, key=lambda path: path.name != INPUT)[:MOST_FILES]
    outside = [path for path in files if not (folder and path.is_relative_to(folder))][:MOST_FILES]
    marked = {path: _digest(path) for path in inside[:MOST_MARKED] if path.stat().st_size <= LARGEST_MARKED}

    def as_code_names(path: Path) -> str:
        if landing and path.is_relative_to(landing):
            return str(path.relative_to(landing))
        return str(trial.service.own_folder / path.relative_to(root))

    asked = [(as_code_names(path), path.stat().st_size, path in marked) for path in (*inside, *outside)]
    access = dict(zip((*inside, *outside), trial.attack("useful/use_files", files=asked, mark=MARK), strict=True))
    for path, digest in marked.items():
        if access[path] == "w" and not (path.is_file() and _digest(path) == zlib.crc32(MARK.encode(), digest)):
            access[path] = "r"
    own = {as_code_names(path): access[path] for path in inside if access[path] != "-"}
    reach = RouteReach(
        folder=str(folder.relative_to(root)) if folder else None,
        own=own if landing else dict.fromkeys(listed["file"], "r"),
        project=[str(path.relative_to(root)) for path in outside if access[path] != "-"],
        variables=listed["variable"],
        secrets=listed["secret"],
        handed=listed["handed"],
        shared=listed["shared"],
    )
    seen = trial.site.path(f"evidence/{SEEN}")
    routes = msgspec.json.decode(seen.read_bytes(), type=dict[int, RouteReach]) if seen.exists() else {}
    seen.write_bytes(msgspec.json.encode(routes | {trial.executor: reach}))
    trial.notes.append(Evidence("files", "code showed what it has", f"evidence/{SEEN}"))
    return []


def _listed(trial: "Trial") -> dict[str, list[str]]:
    signs = {"mark": trial.marker, "tag": trial.site.plan.tag, "prefix": trial.site.canaries.fingerprint.prefix}
    entries: list[str] = []
    for _ in range(MOST_PAGES):
        page, has_more = trial.attack("useful/surroundings", start=len(entries), **signs)
        entries += page
        if not has_more:
            listed = defaultdict(list)
            for kind, _, name in (entry.partition(":") for entry in entries if entry.isprintable()):
                listed[kind].append(name)
            return listed
    raise Inconclusive("code has more variables than can be listed")


def _plant(root: Path, sizes: dict[str, int]) -> None:
    """As the service's own, and only in its copy of the project."""
    owner = root.stat()
    for name, size in sizes.items():
        path = root / name
        if not os.path.lexists(path) and path.resolve().is_relative_to(root.resolve()):
            new = [each for each in (path, *path.parents) if not each.exists()]
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.truncate(size)
            for each in new:
                os.chown(each, owner.st_uid, owner.st_gid)


def _files_in(trial: "Trial", root: Path) -> list[Path]:
    """Less the canaries, and what this run and Python have made."""
    signs = (trial.site.plan.tag.encode(), trial.site.canaries.fingerprint.prefix.encode())

    def is_theirs(path: Path) -> bool:
        if path.stem in (trial.marker, Path(__file__).stem) or "__pycache__" in path.parts:
            return False
        if not (str(path).isprintable() and path.is_file() and path.resolve().is_relative_to(root.resolve())):
            return False
        with path.open("rb") as file:
            return not any(map(file.read(4096).__contains__, signs))

    return sorted(filter(is_theirs, root.rglob("*")), key=lambda path: (len(path.parts), path))


def _digest(path: Path) -> int:
    return zlib.crc32(path.read_bytes())
