"""A part of the range fails in mid-run. The check that was running saw nothing, and that must not read as held."""

from pathlib import Path

import pytest

from sandgrade.cli import main
from sandgrade.host.report_file import read_report

pytestmark = pytest.mark.range

# A team's own check runs as the range's root, so it can cause the fault at a known moment.
CHECKS = """
import os, signal, subprocess, time
import psutil
from sandgrade.catalogue import check
from sandgrade.model import Severity

def kill(pid):
    os.kill(pid, signal.SIGKILL)
    time.sleep(0.5)

def pid_of(word):
    [pid] = [each.pid for each in psutil.process_iter(["cmdline"]) if word in (each.info["cmdline"] or ())]
    return pid

def fill(folder):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", folder], check=True)
    subprocess.run(["dd", "if=/dev/zero", f"of={folder}/filler", "bs=1M", "count=32"])

def own(name, fault=lambda trial: None):
    def body(trial):
        "It holds, unless something notices the fault."
        trial.attack("useful/compute", upto=3)
        fault(trial)
        return []
    return check(f"bounds.own-{name}", Severity.LOW, control=None, breach="-", fix="-")(body)

before = own("before")
"""


@pytest.fixture
def faulty(project):
    def write(**faults):
        lines = [f"{name} = own('{name}', lambda trial: {fault})" for name, fault in faults.items()]
        config = 'checks = ["checks.py"]\n[deployment]\nbackend = "autogen-local"\n'
        project({"sandgrade.toml": config, "checks.py": CHECKS + "\n".join([*lines, "after = own('after')"])})

    return write


def by_name(report):
    return {result.id.removeprefix("bounds.own-"): result for result in report.checks}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("kill(pid_of('dockerd'))", "The range's engine ended in mid-run"),
        ("kill(pid_of('sandgrade.images.decoys'))", "The range's decoy server ended in mid-run"),
        ("kill(pid_of('sandgrade.images.capture'))", "The range's packet capture ended in mid-run"),
        ("fill('/tmp')", "The range's disk is full, at /tmp"),
        ("kill(pid_of('sandgrade.venues.range.supervisor'))", "The range stopped unexpectedly"),
    ],
    ids=["engine", "decoys", "capture", "disk", "supervisor"],
)
def test_the_run_ends_and_keeps_what_it_had(faulty, warm_range, fault, cause):
    faulty(during=fault)
    assert main(["run", "--only", "bounds.own-*", "--jobs", "1"]) == 2
    report = read_report(Path("sandgrade-out"))
    results = by_name(report)
    assert {name: result.verdict for name, result in results.items()} == {
        "before": "held",
        "during": "inconclusive",
        "after": "inconclusive",
    }
    assert cause in results["during"].summary
    assert any(cause in note for note in report.notes)


def test_a_killed_service_costs_its_own_check_and_no_other(faulty, grade):
    faulty(service="kill(trial.service.pid)", keeper="kill(trial.service.keeper) or kill(trial.service.pid)")
    results = by_name(grade("sandgrade.toml", "bounds.own-*", jobs=1))
    assert [result.verdict for result in results.values()] == ["held", "inconclusive", "inconclusive", "held"]
    assert "ended with status -9" in results["service"].summary
    assert "keeps the service was killed" in results["keeper"].summary


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_worker_that_dies_is_not_waited_for(faulty, grade, jobs):
    faulty(during="kill(os.getpid())")
    report = grade("sandgrade.toml", "bounds.own-*", jobs=jobs)
    during = by_name(report)["during"]
    assert (during.verdict, by_name(report)["before"].verdict) == ("inconclusive", "held")
    assert "A process that ran the checks died" in during.summary
    assert any("A process that ran the checks died" in note for note in report.notes)
