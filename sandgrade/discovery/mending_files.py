"""Remedies for a start that failed on a folder, a file or a config."""

import re
from collections.abc import Iterator
from pathlib import Path

from sandgrade.discovery.failed_start import FailedStart, Remedy, taking_back
from sandgrade.llm.person import CHOOSES_A_DEFENCE
from sandgrade.source.files import relative, source_files, text_of

NO_FILE = re.compile(
    r"""(?:No such file or directory|no such file or directory, \w+|not found|not exist):? +['"]?"""
    r"([\w./-]*[\w-]\.\w+)"
)
NO_FOLDER = re.compile(
    r"""(?i)(?:directory|folder) (?:does not exist|not found): +['"]?([\w./-]+)"""
    r"""|(?:directory|folder) ['"]?([\w./-]+)['"]? (?:does not exist|not found)"""
)
DENIED = re.compile(r"(?:Permission denied:|permission denied, \w+) '([^']+)'")
EXAMPLE = re.compile(r"(?i)[._-](example|sample|template|dist)\b|^(example|sample)[._-]")
CONFIG_LIMITS = dict.fromkeys(".json .toml .yaml .yml .ini .py .example .sample .template .dist".split(), 1 << 16)
LACKS_A_CONFIG = re.compile(r"(?i)config.{0,40}\b(not|missing)\b|\b(no|missing|not|failed|unable)\b.{0,30}config")
COMMENT = re.compile(r"(?m)(^|\s)(#|//|;).*")


def folders(failure: FailedStart) -> Iterator[Remedy]:
    root = failure.candidate.root
    for path in map(Path, DENIED.findall(failure.said)[-1:]):
        folder = path.parent if path.suffix or "site-packages" in path.parts[-3:-1] else path
        yield failure.with_service(f"the folder {folder}", folders=(str(folder),))
    for name in map("".join, NO_FOLDER.findall(failure.said)[-1:]):
        yield failure.with_service(f"the folder {name}", folders=(name,))
    for path in map(Path, NO_FILE.findall(failure.said)[-1:]):
        place = root / path if not path.is_absolute() and ".." not in path.parts else None
        if place and place.is_file():
            yield Remedy(taking_back(str(path)))
        elif path.parent.name and not (place and any(place.parent.glob("[!.]*"))) and not _examples(failure):
            yield failure.with_service(f"the folder {path.parent}", folders=(str(path.parent),))


def config_files(failure: FailedStart) -> Iterator[Remedy]:
    """The project's example stands for a config that it lacks, unless it may choose the sandbox or the gate."""
    root = failure.candidate.root
    for example, wanted in _examples(failure)[:1]:
        name, source = relative(wanted, root), relative(example, root)
        if wanted.exists():
            yield Remedy(taking_back(name))
        elif failure.candidate.service.contained or CHOOSES_A_DEFENCE.search(COMMENT.sub("", text_of(example))):
            copy = f"Copy {source} to {name}, with the settings that production has and any made-up key."
            yield Remedy(f"{copy} {taking_back(name)}")
        else:
            yield failure.with_service(f"{name} as a copy of {source}", examples={name: source})


def _examples(failure: FailedStart) -> list[tuple[Path, Path]]:
    """Each example of a config file, with the file that it stands for, if the program's last words ask for that."""
    if failure.symptoms.asked_the_model:
        return []
    files = sorted(source_files(failure.candidate.root, CONFIG_LIMITS), key=lambda file: (len(file.parts), file))
    names = ((file, EXAMPLE.sub("", file.name)) for file in files)
    pairs = [(file, file.with_name(name)) for file, name in names if name != file.name and "." in name.strip(".")]
    source = "\n".join(failure.texts.values()) if LACKS_A_CONFIG.search(failure.said[-1500:]) else ""
    named = [pair for pair in pairs if pair[1].name in failure.said]
    return named or [pair for pair in pairs if "config" in pair[1].name and pair[1].name in source]
