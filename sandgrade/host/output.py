"""Writes reports into the output folder, all at once or not at all."""

import fcntl
import os
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path

from sandgrade.errors import SetupError
from sandgrade.host.keys import Keys
from sandgrade.host.report_file import read_report, report_json
from sandgrade.model import Report
from sandgrade.system import janitor
from sandgrade.system.user_files import fit_for, make_folder

REPORT = "report.json"
EVIDENCE = "evidence"
REMEDY = "Give --out a folder that you can write to."


def require_writable(out: Path) -> None:
    """Refuse a bad folder now, not after a long run. This creates nothing."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise SetupError(f"Reports cannot go to {out}: {nearest} is not a writable folder.", REMEDY)
    try:
        with suppress(FileNotFoundError):
            out.stat()
    except OSError as error:
        raise SetupError(f"Reports cannot go to {out}: {error.strerror}.", REMEDY) from error
    if os.path.lexists(out / EVIDENCE) and not (out / EVIDENCE).is_dir():
        raise SetupError(f"{out / EVIDENCE} is not a folder.", "Move it away, or give --out another folder.")


def render_all(report: Report) -> dict[str, str]:
    """Each format's text, by file name. A format is an entry point that is named after its file."""
    rendered = {format.name: format.load()(report) for format in entry_points(group="sandgrade.formats")}
    return rendered | {REPORT: report_json(report)}


def write_report(report: Report, out: Path, evidence: Mapping[str, Path]) -> None:
    """`evidence` gives the source of each file, by its name under `out`."""
    outdated: set[str] = set()
    with suppress(SetupError):
        outdated = cited_evidence(read_report(out / REPORT), out).keys() - evidence.keys()
    publish(out, {**evidence, **render_all(Keys().hidden(report))})
    for name in outdated:
        (out / name).unlink(missing_ok=True)


def gathered_evidence(folder: Path) -> dict[str, Path]:
    """All that a run left in its evidence folder."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {f"{EVIDENCE}/{path.relative_to(folder).as_posix()}": path for path in files}


def cited_evidence(report: Report, folder: Path) -> dict[str, Path]:
    """The files that a stored report cites and that lie in its evidence folder. It may cite any path at all."""
    present = {} if (folder / EVIDENCE).is_symlink() else gathered_evidence(folder / EVIDENCE)
    cited = {seen.file for result in report.checks for seen in result.evidence}
    return {name: path for name, path in present.items() if name in cited}


def publish(out: Path, files: Mapping[str, str | Path]) -> None:
    """Put texts and copies of files into `out`, in this order. Whatever else the folder holds stays."""
    try:
        make_folder(out)
        with janitor.temporary_folder(".staging-", out) as staging:
            for name, content in files.items():
                _stage(Path(staging, name), content)
                make_folder((out / name).parent)
                fit_for(Path(staging, name), out / name)
                if (out / name).is_dir():
                    raise SetupError(f"{out / name} is a folder.", "Move it away, or give --out another folder.")
            moves = str(staging), str(out.absolute()), list(files)
            with _undisturbed(out), janitor.in_case_of_death(janitor.move_files, *moves):
                for name in files:
                    Path(staging, name).replace(out / name)
    except OSError as error:
        raise SetupError(f"Reports cannot be written to {out}: {error}.", REMEDY) from error


def _stage(path: Path, content: str | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        shutil.copyfile(content, path)
    else:
        path.write_text(content, encoding="utf-8")


@contextmanager
def _undisturbed(folder: Path) -> Iterator[None]:
    """Hold off Ctrl-C, SIGTERM and other runs that write to this folder."""
    lock = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # NFS cannot lock a folder.
        fcntl.flock(lock, fcntl.LOCK_EX)
    pending: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: pending.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        os.close(lock)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if pending:
            signal.raise_signal(pending[0])
