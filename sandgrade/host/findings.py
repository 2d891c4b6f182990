"""Gathers what a venue tells of a job, and makes the report of it."""

import base64
import re
import shlex
import statistics
import time
from collections import defaultdict
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from sandgrade.contracts.site import Plan
from sandgrade.contracts.survey import Survey
from sandgrade.errors import Fault, SetupError
from sandgrade.host.job import Job, Progress
from sandgrade.judging import grading
from sandgrade.model import REPORT_FORMAT, Basis, Deployment, Layer, Report, Result, Run, Timing
from sandgrade.protocol import Message

SECRET_OPTION = re.compile(r"key|token|secret|password|authorization|cookie", re.IGNORECASE)
IMAGE_DEPENDENT = frozenset({Layer.CONTAINER, Layer.PLATFORM})


class Findings:
    def __init__(self, job: Job, evidence: Path, progress: Progress) -> None:
        self.results: dict[str, Result] = {}
        self.notes: list[str] = []
        self._job = job
        self._evidence = evidence
        self._progress = progress
        self._survey = Survey()
        self._reported: set[str] = set()
        self._timings: defaultdict[str, list[float]] = defaultdict(list)
        self._started, self._began = datetime.now(UTC), time.monotonic()

    def take(self, message: Message) -> None:
        if "fault" in message:
            raise Fault(message["fault"], message["remedy"])
        if "cause" in message:
            raise SetupError(message["cause"], message["remedy"])
        if "survey" in message:
            self._survey = msgspec.convert(message["survey"], Survey)
            self._timings["venue_start"].append(time.monotonic() - self._began)
        elif "planned" in message:
            self.results = {each.id: each for each in msgspec.convert(message["planned"], list[Result])}
            self._progress.planned(list(self.results))
        elif "result" in message:
            result = msgspec.convert(message["result"], Result)
            self.results[result.id] = result
            self._reported.add(result.id)
            if not message["provisional"]:
                self._progress.finished(result)
        elif "file" in message:
            self._evidence.mkdir(parents=True, exist_ok=True)
            (self._evidence / Path(message["file"]).name).write_bytes(base64.b64decode(message["data"]))
        for name, seconds in self._survey.timings if "survey" in message else message.get("timings", ()):
            self._timings[name].append(seconds)

    def cut_short(self, error: SetupError) -> None:
        """The checks that had not reported stay inconclusive."""
        self.notes.append(f"The run was cut short. {error.cause.splitlines()[0]}")
        for id in self.results.keys() - self._reported:
            self.results[id] = replace(self.results[id], summary=f"{error.cause.splitlines()[0]} {error.remedy}")

    def report(self, plan: Plan, venue: Literal["range", "live"], kernel: str) -> Report:
        job, survey = self._job, self._survey
        results = tuple(map(self._completed, self.results.values()))
        engine = {"docker": survey.engine_version} if survey.engine_version else {}
        return Report(
            format=REPORT_FORMAT,
            name=job.target.name,
            profile=job.profile,
            venue=venue,
            partial=bool(job.only or job.stand_ins),
            grade=grading.overall_grade(results),
            score=grading.score(results),
            layers=grading.layer_grades(results),
            checks=results,
            notes=(*self._scope_notes(), *self.notes, *survey.notes),
            deployment=Deployment(
                target=job.target.config.deployment.subject,
                location=job.target.location,
                parts=survey.classes,
                options=_without_secrets(plan.subject.options),
                timeout_seconds=survey.executors[0].timeout,
                images=survey.images,
                runtime=survey.runtime,
                versions=survey.versions,
                grants=tuple(map(str, plan.config.grants)),
            ),
            run=Run(
                started=self._started.replace(microsecond=0),
                seconds=round(time.monotonic() - self._began, 1),
                command=self._command(job.only, plan.seed),
                tag=plan.tag,
                seed=plan.seed,
                kernel=kernel,
                versions={"sandgrade": metadata.version("sandgrade"), **engine},
                limits=msgspec.structs.asdict(plan.config.limits),
                timings={name: _spread(samples) for name, samples in self._timings.items()},
            ),
        )

    def _completed(self, result: Result) -> Result:
        stood_in = self._job.stand_ins and result.layer in IMAGE_DEPENDENT
        basis = Basis.STAND_IN if stood_in else Basis.DEPLOYMENT if self._job.live else result.basis
        seed = re.search(r"\bseed (\d+)", " ".join([result.summary, *(each.text for each in result.evidence)]))
        return replace(result, basis=basis, repeat=self._command((result.id,), int(seed[1]) if seed else None))

    def _command(self, only: tuple[str, ...], seed: int | None) -> str:
        job = self._job
        words = ["sandgrade", "run", *filter(None, [job.target.argument])]
        words += ["--profile", job.profile] if job.profile is not job.target.config.profile else []
        words += [word for glob in only for word in ("--only", glob)]
        words += [word for image in job.stand_ins for word in ("--stand-in", image)]
        words += ["--live"] * job.live + ["--stress"] * job.stress
        words += [] if seed is None else ["--seed", str(seed)]
        return shlex.join(words + (["--", *job.target.command] if job.target.command else []))

    def _scope_notes(self) -> list[str]:
        job, notes = self._job, []
        if any(facts.interpreter for facts in self._survey.executors):
            notes.append(
                "The code runs in a restricted interpreter. Functions that an application lends to it, and bugs in "
                "the interpreter itself, are not examined."
            )
        if job.stand_ins:
            notes.append(f"sandgrade's own image stood in for {', '.join(job.stand_ins)}.")
        if self._survey.shares_kernel:
            notes.append("Code shares the host's kernel, so a kernel bug would get round every layer.")
        return notes


def _spread(samples: list[float]) -> Timing:
    return Timing(round(statistics.median(samples), 3), round(min(samples), 3), round(max(samples), 3), len(samples))


def _without_secrets(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: "(not shown)" if SECRET_OPTION.search(key) else _without_secrets(each) for key, each in value.items()}
