"""Remedies for a start that failed on a module, or on the versions of its packages."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from sandgrade.discovery import packages
from sandgrade.discovery.candidates import Candidate
from sandgrade.discovery.failed_start import FailedStart, Remedy, naming_its_package, taking_back
from sandgrade.source.files import files_named, relative, source_files, table_in
from sandgrade.source.reading import Reader

ROTTEN = re.compile(
    r"cannot import name|module '[\w.]+' has no attribute|could not be (built|installed)|cannot all be met"
)
PERHAPS_ROTTEN = re.compile(
    r"ImportError|ModuleNotFoundError|AttributeError|unexpected keyword argument"
    r'|site-packages/.*", line \d+, in <module>'
)
GONE = re.compile(r"there is no version of ([\w.-]+)==")
NO_HEADER = re.compile(r"([\w/.-]+\.h): No such file")


def for_the_install(failure: FailedStart) -> Iterator[Remedy]:
    if version := failure.symptoms.python:
        yield failure.with_service(f"Python {version}, for which its packages have wheels", python=version)
    for name in GONE.findall(failure.said)[: str(failure.candidate.service.requirements).endswith(".toml")]:
        yield replace(failure.with_packages([name]), said=f"versions other than the lock's, since its {name} is gone")
    for header in NO_HEADER.findall(failure.said)[:1]:
        if known := packages.KNOWN["headers"].get(header):
            yield failure.with_service(f"the Debian package {known}", programs=(known,))
        else:
            yield naming_its_package(header)


def older_packages(failure: FailedStart) -> Iterator[Remedy]:
    for pattern, bounds in packages.KNOWN["older"].items():
        if re.search(pattern, failure.said):
            yield failure.with_packages([*bounds.split(), *_unlisted(failure.candidate)])


def own_modules(failure: FailedStart) -> Iterator[Remedy]:
    root, module = failure.candidate.root, failure.missing_module
    if "attempted relative import" in failure.cause:
        yield Remedy("That file is imported as part of no package, so this fails anywhere. Mend the imports.")
    if not module or packages.packages_for(module):
        return
    files, parts = [file.with_suffix("") for file in source_files(root) if file.suffix == ".py"], module.split(".")
    places = {each for file in files for each in (file, *file.parents) if root in each.parents}
    alike = [each for each in places if ".".join(each.parts[-len(parts) :]).lower() == module.lower()]
    for place in sorted(alike, key=lambda each: (len(each.parts), each))[:1]:
        paths = [*filter(None, failure.candidate.service.env.get("PYTHONPATH", "").split(":"))]
        base, spelt = relative(place.parents[len(parts) - 1], root), ".".join(place.parts[-len(parts) :])
        if spelt != module:
            yield Remedy(f"The project spells it {spelt}, and Linux tells capitals from small letters.")
        elif base in (".", *paths):
            yield Remedy(taking_back(relative(place, root) + ".py" * (not place.is_dir())))
        else:
            yield failure.with_service(f"the folder {base} on PYTHONPATH", env={"PYTHONPATH": ":".join([*paths, base])})
    if parts[1:] and not alike and {root / parts[0], root / "src" / parts[0]} & places:
        yield Remedy(f"The project has no {'/'.join(parts)}, so this fails anywhere. Perhaps it was never committed.")


def missing_packages(failure: FailedStart) -> Iterator[Remedy]:
    """One of the project's own extras, one that it names elsewhere, or a well-known one.

    A library's error may say which of those it wants.
    """
    module, candidate = failure.missing_module, failure.candidate
    known = set(map(packages.name_in, packages.KNOWN["packages"].values()))
    advised = [line for line in packages.installed_by(failure.said) if packages.name_in(line) in known]
    # Where only a part of a package is missing, the package is there, in another version.
    top = packages.packages_for(module.partition(".")[0]) if "." in module else []
    lines = advised or [each for each in packages.packages_for(module) if each not in top][-1:]
    imported = packages.imported_by(candidate.source, Reader(candidate.root)) if module else ()
    # Several packages may share one name at the top, such as `google`.
    below = (name for name in sorted(imported) if name.startswith(f"{module}."))
    lines = lines or list({each: None for name in below for each in packages.packages_for(name) if each not in top})
    if extra := module and _extra_with(module, candidate):
        yield failure.with_packages([f"-e .[{extra}]"])
    elif lines := (module.isidentifier() and packages.named_in_the_project(module, candidate.root)) or lines:
        yield failure.with_packages(list(dict.fromkeys([*lines, *_unlisted(candidate)])))


def versions(failure: FailedStart, sign: re.Pattern[str] = ROTTEN) -> Iterator[Remedy]:
    """With no lock, today's versions may not be those that the project was written for."""
    candidate, service = failure.candidate, failure.candidate.service
    is_locked = files_named((candidate.root / (service.requirements or "-")).parent, rf"{packages.LOCKS}|pylock\.toml")
    is_rotten = sign.search(failure.said) and not failure.missing_module.isidentifier()
    is_python = (service.requirements or candidate.packages) and not service.node_manifest
    # A package that was added is not in the lock, which is then not used.
    uses_the_lock = is_locked and str(service.requirements).endswith(".toml") and not candidate.packages
    if is_rotten and is_python and not uses_the_lock:
        # Within a month, the versions of then are all but those of today.
        newest = service.as_of or date.today()
        for day in [each for each in failure.dates() if (newest - each).days > 30][:1]:
            yield failure.with_service(f"the packages as they were on {day}, the day of a last commit", as_of=day)


def versions_in_doubt(failure: FailedStart) -> Iterator[Remedy]:
    """Such an error may also come from a variable that is not set, or from calling what is no factory."""
    is_misused = failure.candidate.is_object and "object has no attribute" in failure.said
    return iter(()) if is_misused else versions(failure, PERHAPS_ROTTEN)


def unknown_packages(failure: FailedStart) -> Iterator[Remedy]:
    listed = failure.candidate.service.requirements or "a requirements.txt"
    if module := failure.missing_module:
        pinned = f"In {listed}, pin a version of its package that has {module}."
        yield Remedy(pinned if "." in module else f"Add the package that provides {module} to {listed}.")


def _unlisted(candidate: Candidate) -> list[str]:
    """The other well-known packages that it cannot start without. Each would cost an install of its own."""
    listed = candidate.service.requirements
    lines = packages.left_out_of(candidate.root / listed, candidate.source, Reader(candidate.root)) if listed else []
    return [each for each in lines if packages.name_in(each) not in map(packages.name_in, candidate.packages)]


def _extra_with(module: str, candidate: Candidate) -> str | None:
    """The smallest of the project's own extras that names the module's package."""
    listed = candidate.root / "pyproject.toml"
    extras = table_in(listed, "tool", "poetry", "extras") | table_in(listed, "project", "optional-dependencies")
    wanted = {packages.name_in(each) for each in (module.partition(".")[0], *packages.packages_for(module))}
    having = [
        name
        for name, lines in extras.items()
        if isinstance(lines, list) and wanted & {packages.name_in(str(it)) for it in lines}
    ]
    return min(
        (name for name in having if f"-e .[{name}]" not in candidate.packages),
        key=lambda name: len(extras[name]),
        default=None,
    )
