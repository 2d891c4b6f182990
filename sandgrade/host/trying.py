"""Starts what was found by trying it: each candidate in turn, mended by what its last try showed."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Generic, TypeVar

from msgspec.structs import replace

from sandgrade.contracts.symptoms import NotInstalled, NotStarted
from sandgrade.discovery import named_candidate
from sandgrade.discovery.candidates import Candidate
from sandgrade.discovery.failed_start import FailedStart, Remedy
from sandgrade.discovery.mending import as_tried, remedies_for
from sandgrade.errors import SetupError
from sandgrade.host import scaffold
from sandgrade.host.findings import Findings
from sandgrade.host.job import Job, Search
from sandgrade.host.range.ignoring import last_changed
from sandgrade.host.searching import argument_for, others_beside, remember, target_for
from sandgrade.model import Layer, Result, Verdict
from sandgrade.system.programs import last_lines
from sandgrade.text import one_line, some

Ran = TypeVar("Ran")

MOST_TRIES = 10
"""Of one candidate."""
PATIENCE_SECONDS = 40
"""Once the tries have taken this long, no program after the second is begun."""
LAST_WORDS = 8
USAGE = re.compile(r"(?i)\busage\b|missing command")
DOUBTED = (Layer.ISOLATION, Layer.APPROVAL)


@dataclass(frozen=True)
class Try:
    origin: Candidate
    candidate: Candidate
    error: NotStarted
    remedies: list[Remedy]
    seconds: float


class Trying(Generic[Ran]):
    """`run` carries one job out, and tells a new `Findings` of it. `say` is told of each further try."""

    def __init__(
        self, run: Callable[[Job, Findings], Ran], new_findings: Callable[[], Findings], say: Callable[[str], None]
    ) -> None:
        self._run, self._new_findings, self._say = run, new_findings, say
        self._failed: list[Try] = []

    def until_started(self, job: Job) -> tuple[Job, Findings, Ran]:
        """The job that started, what it found, and what `run` gave."""
        search, target = job.target.search, job.target
        if search and search.is_configured and job.live:
            raise SetupError(
                "A web service's requests are worked out only in a range.", "Give `deployment.web.message`."
            )
        if not search or job.live:
            return self._as_configured(job)
        for origin in filter(self._is_worth_trying, search.candidates):
            if search.is_configured:
                # The target may be a patched copy by now.
                origin = replace(origin, root=target.root or origin.root, service=target.config.service, packages=())
            waiting, seen = [self._with_what_was_learnt(origin)], list[Candidate]()
            while waiting and len(seen) < MOST_TRIES:
                seen.append(candidate := waiting.pop(0))
                if self._failed:
                    self._say(f"{_gist(self._failed[-1].error)} Trying {_told(candidate)}")
                search.current, findings = candidate, self._new_findings()
                tried = replace(job, target=target_for(as_tried(candidate), job.target))
                try:
                    ran = self._run(tried, findings)
                except NotStarted as error:
                    remedies = _remedies(candidate, error)
                    self._failed.append(Try(origin, candidate, error, remedies, findings.seconds))
                    waiting[:0] = [each for each in _mended(candidate, remedies, search) if each not in seen]
                    continue
                self._account_for(origin, candidate, search, findings)
                if not (job.target.command or search.is_configured):
                    remember(search, origin, candidate)
                return tried, findings, ran
        raise self._refusal(search)

    def _as_configured(self, job: Job) -> tuple[Job, Findings, Ran]:
        """A config is never changed, but its failure is told with the change that would be tried."""
        findings, target = self._new_findings(), job.target
        try:
            return job, findings, self._run(job, findings)
        except NotStarted as error:
            if job.live or not target.root:
                raise
            file = Path(target.location.file).resolve() if target.location else target.root
            candidate = named_candidate(file, target.root, target.config.deployment, target.config.service)
            raise _explained(candidate, error, _remedies(candidate, error), []) from None

    def _with_what_was_learnt(self, origin: Candidate) -> Candidate:
        """The surroundings in which an earlier way into the same project came furthest."""
        alike = [
            each
            for each in self._failed
            if (each.origin.service, each.origin.packages) == (origin.service, origin.packages)
            and not isinstance(each.error, NotInstalled)
        ]
        if not alike:
            return origin
        mended = next((each for each in alike if each.error.symptoms.asked_the_model), alike[-1]).candidate
        of_the_command = {
            remedy.said
            for each in alike
            for remedy in each.remedies
            if remedy.changed and remedy.changed.deployment != each.candidate.deployment
        }
        learnt = [each for each in mended.made_up if each not in of_the_command]
        made_up = tuple(dict.fromkeys([*origin.made_up, *learnt]))
        return replace(origin, service=mended.service, packages=mended.packages, made_up=made_up)

    def _is_worth_trying(self, origin: Candidate) -> bool:
        alike = [each.error for each in self._failed if _packages(each.origin) == _packages(origin)]
        if alike and all(isinstance(each, NotInstalled) for each in alike):
            return False
        is_the_first_part = origin.is_object and not any(each.origin.is_object for each in self._failed)
        spent = sum(each.seconds for each in self._failed if not isinstance(each.error, NotInstalled))
        files = {each.origin.file for each in self._failed}
        is_the_second_program = len(files) == 1 and origin.file not in files
        return is_the_first_part or is_the_second_program or spent < PATIENCE_SECONDS

    def _account_for(self, origin: Candidate, started: Candidate, search: Search, findings: Findings) -> None:
        if started.made_up:
            findings.notes.append(f"To start the program, sandgrade made up: {'; '.join(started.made_up)}.")
        if web := started.deployment.web:
            findings.notes.append(f"Its users' messages were sent to {web.message.path}. No other route was tried.")
        if others := others_beside(started, search):
            findings.notes.append(f"Not graded, but also here: {some(list(map(argument_for, others)))}.")
        programs = [each for each in self._dead_ends() if not each.origin.is_object]
        if not origin.is_object:
            programs = [
                each for each in programs if each.origin.file != origin.file and not each.origin.standing.runs_no_code
            ]
        if programs:
            program, part = argument_for(programs[0].origin), argument_for(started)
            role = "round it" if origin.is_object else "that ranks first"
            doubt = f"only {part} was graded, and {program}, the program {role}, was not run"
            step = _explained(programs[0].candidate, programs[0].error, programs[0].remedies, []).remedy
            findings.notes.append(f"O{doubt[1:]}. {_gist(programs[0].error)} {step}")
            findings.results = {id: _in_doubt(each, doubt) for id, each in findings.results.items()}

    def _dead_ends(self) -> list[Try]:
        """For each candidate, the try that came furthest."""
        ends: dict[int, list[Try]] = {}
        for each in self._failed:
            ends.setdefault(id(each.origin), []).append(each)

        def furthest(tries: list[Try]) -> Try:
            last = [each for each in tries if not any(remedy.changed for remedy in each.remedies)] or tries[-1:]
            return min(last, key=lambda each: not each.error.symptoms.asked_the_model)

        return list(map(furthest, ends.values()))

    def _refusal(self, search: Search) -> SetupError:
        ends = self._dead_ends()
        alike = [each for each in ends if each.origin.file == ends[0].origin.file]
        end = min(
            alike, key=lambda each: (not each.error.symptoms.asked_the_model, bool(USAGE.search(each.error.cause)))
        )
        tried = [f"  {_told(each.candidate)}: {_gist(each.error)}" for each in self._failed]
        error = _explained(end.candidate, end.error, end.remedies, ["Tried:", *tried] * (len(tried) > 1))
        if scaffold.CONFIG in error.remedy and not search.is_configured:
            return type(error)(error.cause, f"Run `sandgrade init` to write a config. {error.remedy}", error.symptoms)
        return error


def _remedies(candidate: Candidate, error: NotStarted) -> list[Remedy]:
    def dates() -> list[date]:
        listed = candidate.root / (candidate.service.requirements or candidate.file)
        return sorted({last_changed(candidate.root), last_changed(listed)}, reverse=True)

    return remedies_for(FailedStart(candidate, error.cause, error.symptoms, dates))


def _mended(candidate: Candidate, remedies: list[Remedy], search: Search) -> list[Candidate]:
    return [
        replace(each.changed, made_up=(*candidate.made_up, *[each.said] * each.is_made_up))
        for each in remedies
        if each.changed and not (search.is_configured and each.is_made_up)
    ]


def _explained(candidate: Candidate, error: NotStarted, remedies: list[Remedy], tried: list[str]) -> NotStarted:
    """With the program's last words, and the one next step."""
    said = last_lines(FailedStart(candidate, error.cause, error.symptoms).last_words, LAST_WORDS)
    words = ["Its last words:", *(f"  {line}" for line in said.splitlines())] if said not in error.cause else []
    lines = [error.cause.partition(" Its last words: ")[0] if words else error.cause, *words, *tried]
    step = error.remedy
    for remedy in remedies[:1]:
        step = (
            f"It may start with {remedy.said}. {scaffold.difference(candidate, remedy.changed)}"
            if remedy.changed
            else remedy.said
        )
    return type(error)("\n".join(lines), step, error.symptoms)


def _in_doubt(result: Result, doubt: str) -> Result:
    """The program round a part may run code by itself, or say yes to every question."""
    has_passed = result.verdict in (Verdict.HELD, Verdict.GRANTED) or (
        result.id == "approval.gate" and result.verdict is Verdict.NOT_APPLICABLE
    )
    if result.layer in DOUBTED and has_passed:
        return replace(result, verdict=Verdict.INCONCLUSIVE, summary=f"nothing was found, but {doubt}")
    return result


def _packages(candidate: Candidate) -> object:
    return candidate.service.requirements, candidate.service.dockerfile, candidate.packages


def _told(candidate: Candidate) -> str:
    deployment = candidate.deployment
    way = deployment.web.message.path if deployment.web else deployment.mcp if isinstance(deployment.mcp, str) else ""
    more = [f"as {candidate.form}", *[f"at {way}"] * bool(way), *(f"with {each}" for each in candidate.made_up[-1:])]
    return one_line(" ".join([deployment.subject, *more]))


def _gist(error: NotStarted) -> str:
    text = re.sub(
        r"^The (program cannot be graded|deployment failed to run as a program):? ?", "", one_line(error.cause)
    )
    text = text if len(text) < 200 else f"{text[:197]}..."
    return text[:1].upper() + text[1:] + "." * (not text.endswith("."))
