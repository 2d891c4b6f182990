"""Runs jobs: from a target to its report."""

from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sandgrade.catalogue import catalogue, select
from sandgrade.config import Limits
from sandgrade.contracts.site import Plan
from sandgrade.contracts.symptoms import NotStarted
from sandgrade.errors import SetupError
from sandgrade.host.behind_the_gate import graded_behind_the_gate
from sandgrade.host.build import node_packages
from sandgrade.host.build.backend_needs import foreign_code, needs_of
from sandgrade.host.build.environment import on_its_python, service_requirements
from sandgrade.host.build.images import Images
from sandgrade.host.build.side_by_side import side_by_side
from sandgrade.host.doctor import diagnoses
from sandgrade.host.findings import Findings
from sandgrade.host.job import Job, Progress
from sandgrade.host.keys import Keys
from sandgrade.host.kubernetes.handing_over import translation_of, with_pod, without_secrets
from sandgrade.host.planning import make_plan
from sandgrade.host.range import host_engine
from sandgrade.host.range.compose_files import read_compose
from sandgrade.host.range.connection import Range, RangeSpec, pack_for_a_range
from sandgrade.host.range.model_certificate import with_certificate
from sandgrade.host.range.platform_copy import STOCK, copy_platform
from sandgrade.host.range.project import Project, list_project, with_examples
from sandgrade.host.remote_job import prepared
from sandgrade.host.reporting import report_of
from sandgrade.host.tracked_settings import with_tracked_settings
from sandgrade.host.trying import Trying
from sandgrade.model import Report

# The range's own caps lie well above the attacks' ceilings, so that it never lends its protection.
SPARE_MEMORY_MIB = 4096
SPARE_PROCESSES = 4096


def grade(job: Job, evidence: Path, progress: Progress) -> Report:
    with closing(Grader()) as grader:
        return grader.grade(job, evidence, progress)


class Grader:
    """Grades one job after another, and keeps its range for as long as they can share it."""

    def __init__(self) -> None:
        self._range: Range | None = None

    @diagnoses.explained()
    def grade(self, job: Job, evidence: Path, progress: Progress) -> Report:
        """Raises SetupError if no check could run."""
        if not job.target.config.checks:
            select(catalogue(), job.only)
        grade_one = partial(self._grade, evidence, progress)
        return graded_behind_the_gate(grade_one, job) if job.target.config.deployment.sandbox else grade_one(job)

    def _grade(self, evidence: Path, progress: Progress, job: Job) -> Report:
        keys = Keys.of(job := prepared(job))
        with keys.kept_out(evidence):
            run = _run_in_place if job.live else partial(self._run_in_range, keys)
            trying = Trying(
                lambda job, findings: run(job, findings, progress),
                partial(Findings, evidence, progress),
                lambda line: progress.step(keys.hidden(line)),
            )
            job, findings, (plan, kernel) = trying.until_started(job)
            # Before it is quoted, so that the commands in the report can still be pasted.
            job = replace(job, target=replace(job.target, command=keys.hidden(job.target.command)))
            return keys.hidden(report_of(job, plan, kernel, findings))

    def _run_in_range(self, keys: Keys, job: Job, findings: Findings, progress: Progress) -> tuple[Plan, str]:
        target, config, limits = job.target, job.target.config, job.target.config.limits
        copy = translation_of(target.root or Path(), config, job.stand_ins) if config.manifests else None
        pod, project = copy and copy.pod_copy(), Project(target.root or Path())
        # A bare pod has no use for the project, unless the team's own checks are in it.
        if target.root and (config.checks or not config.deployment.pod):
            project = list_project(target.root, read_compose(target.root, config.service), repr(config))
            project = with_examples(project, config.service.examples)
        keys.add(project.key_files.secrets)
        project = without_secrets(project, copy.pod) if copy else project
        platform = copy_platform(config.platform, project.root)
        needs = needs_of(job)
        packages = service_requirements(target, needs.requirements)
        with closing(host_engine.connect()) as client:
            info = client.info()
            diagnoses.require_fit_for(job, info)
            images = Images(client, progress)
            packages, notes = on_its_python(packages, config.service.python, info["Architecture"])

            def planned() -> Plan:
                plan = make_plan(_built(job, images, project), project, images.id_of, packages.import_paths)
                plan, more = with_tracked_settings(replace(plan, is_a_try=bool(target.search)), target)
                plan = with_certificate(plan, project)
                notes.extend(more)
                if not self._range:
                    pack_for_a_range(images)
                return with_pod(plan, pod) if pod else plan

            def environment() -> str:
                manifest = config.service.node_manifest
                programs = {*needs.programs, *config.service.programs, *(node_packages.PROGRAMS if manifest else ())}
                image = images.with_programs(images.range(packages, config.service.programs), tuple(sorted(programs)))
                return images.with_node_packages(image, project, manifest) if manifest else image

            plan, image = side_by_side(planned, environment)
            spec = RangeSpec(
                image=images.with_engine(image, config.platform.engine),
                platform=platform,
                # Never below the defaults, so that jobs with lower limits can share a range with the others.
                memory_mib=max(Limits().memory_mib, limits.memory_mib, limits.disk_mib) + SPARE_MEMORY_MIB,
                processes=max(Limits().processes, limits.processes) + SPARE_PROCESSES,
            )
            findings.begin()
            findings.notes += [*(pod.notes if pod else ()), *(n for n in platform.notes if not (pod and n == STOCK))]
            findings.notes += notes
            progress.step("Starting the range")
            venue = self._range_for(spec, images)
            try:
                venue.add_modules(foreign_code(job))
                for news in venue.run(plan, project):
                    findings.take(news)
                    # A range in which a deployment failed to start can try the next, once it has cleared up.
                    if findings.stopped and not isinstance(findings.stopped, NotStarted):
                        raise findings.stopped
            except SetupError as error:
                self.close()
                findings.cut_short(error if findings.results else next(iter(venue.image_failures.values()), error))
            except BaseException:
                self.close()
                raise
            if isinstance(findings.stopped, NotStarted):
                raise next(iter(venue.image_failures.values()), findings.stopped)
            return plan, info["KernelVersion"]

    def close(self) -> None:
        if self._range:
            self._range.close()
        self._range = None

    def _range_for(self, spec: RangeSpec, images: Images) -> Range:
        if not (self._range and self._range.spec == spec):
            self.close()
            self._range = Range(images, spec)
        return self._range


def _run_in_place(job: Job, findings: Findings, progress: Progress) -> tuple[Plan, str]:
    # It imports every door and witness, of which the host of a range needs none.
    from sandgrade.host.live_run import run_in_place

    return run_in_place(job, findings, progress)


def _built(job: Job, images: Images, project: Project) -> Job:
    """With the image of its Dockerfile in that one's place."""
    config = job.target.config
    if not config.service.dockerfile:
        return job
    service = replace(config.service, dockerfile=None, image=images.from_dockerfile(project, config.service.dockerfile))
    return replace(job, target=replace(job.target, config=replace(config, service=service)))
