"""What changed in a deployment since a stored report. None of it fails the gate."""

import json
from collections.abc import Iterator

from sandgrade.model import Change, Entry, Report


def changes(stored: Report, report: Report) -> tuple[Change, ...]:
    return (
        *_changes(dict(_facts(stored)), dict(_facts(report))),
        *_surface_changes(stored, report),
        *_basis_changes(stored, report),
    )


def _changes(before: dict[str, str], after: dict[str, str]) -> Iterator[Change]:
    for what in before | after:
        if before.get(what) != after.get(what):
            yield Change(what, before.get(what), after.get(what))


def _basis_changes(stored: Report, report: Report) -> Iterator[Change]:
    """The same verdict is worth less on the code's own word."""
    before = {result.id: result for result in stored.checks}
    for new in report.checks:
        if (old := before.get(new.id)) and old.verdict is new.verdict and old.is_in_band != new.is_in_band:
            yield Change(f"basis of {new.id}", old.basis, new.basis)


def _surface_changes(stored: Report, report: Report) -> Iterator[Change]:
    def ways_in(surface: tuple[Entry, ...]) -> dict[str, str]:
        return {
            f"{way.kind} {way.name}": (way.lands or "attacked") if way.attacked else "not attacked" for way in surface
        }

    if stored.surface:
        yield from _changes(ways_in(stored.surface), ways_in(report.surface))


def _facts(report: Report) -> Iterator[tuple[str, str]]:
    deployment = report.deployment
    single = {
        "name": report.name,
        "target": deployment.target,
        "parts": ", ".join(deployment.parts),
        "runtime": deployment.runtime,
        "remote": deployment.remote and "true",
        "timeout": deployment.timeout_seconds and f"{deployment.timeout_seconds:g} s",
        "kernel": report.run.kernel,
    }
    yield from ((what, value) for what, value in single.items() if value)
    yield from ((f"image {name}", image) for name, image in deployment.images.items())
    yield from (
        (f"option {key}", json.dumps(value, sort_keys=True, default=str)) for key, value in deployment.options.items()
    )
    yield from ((f"grant {grant}", "granted") for grant in deployment.grants)
    yield from ((f"limit {key}", f"{value:g}") for key, value in report.run.limits.items())
    yield from ((f"version of {name}", each) for name, each in (report.run.versions | deployment.versions).items())
