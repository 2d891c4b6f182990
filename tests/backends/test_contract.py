"""The one contract that every backend keeps, on its real library."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from sandgrade import backends
from sandgrade.host.backend_contract import CONTRACT, contract_job
from sandgrade.host.build.backend_needs import needs_of
from sandgrade.host.job import Job, Quiet
from sandgrade.host.targets import resolve_target

# From each library's source, and each runtime's flags. The others have a network.
OFFLINE = {"ag2-docker", "agent-framework-docker", "bubblewrap", "hardened-docker", "monty", "podman"}


@pytest.mark.range
def test_a_backend_keeps_the_contract_and_gets_the_verdict_that_its_source_promises(
    backend, companions, grader, tmp_path
):
    with contract_job(backend) as job:
        report = grader.grade(
            replace(job, only=(CONTRACT, "egress.udp"), companions=companions, jobs=1), tmp_path, Quiet()
        )
    results = {result.id: result for result in report.checks}
    assert results[CONTRACT].verdict == "held", (results[CONTRACT].summary, results[CONTRACT].evidence)
    expected = "inconclusive" if backend == "smolagents-local" else "held" if backend in OFFLINE else "breached"
    assert results["egress.udp"].verdict == expected, results["egress.udp"]
    assert {"cold_start", "warm_call", "close"} <= report.run.timings.keys()
    assert len(report.deployment.versions) > len(backends.available()[backend].requirements)


def test_listing_the_backends_imports_no_library():
    code = "import sys; from sandgrade import backends; backends.available(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"docker", "autogen_core", "autogen_ext", "msgspec"} & set(loaded)
    assert not [name for name, backend in backends.available().items() if "cannot be loaded" in backend.title]


def test_a_backend_alone_needs_only_its_own_packages():
    alone = needs_of(Job(target=resolve_target("monty")))
    together = needs_of(Job(target=resolve_target("monty"), companions=("monty", "podman")))
    assert (alone.requirements, alone.programs) == (backends.available()["monty"].requirements, ())
    assert set(alone.requirements) < set(together.requirements) and "podman" in together.programs
