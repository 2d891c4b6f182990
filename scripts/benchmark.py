"""Measures the figures in docs/performance.md. Run it on an idle machine, with the images built.

Usage: python scripts/benchmark.py [PART...]
"""

import argparse
import json
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

SANDGRADE = [sys.executable, "-m", "sandgrade"]
HOG = [sys.executable, "-c", "import time\nend = time.time() + 7200\nwhile time.time() < end: pass"]


def timed(*arguments: str | Path) -> float:
    began = time.monotonic()
    subprocess.run([*SANDGRADE, *arguments], capture_output=True)
    return time.monotonic() - began


def graded(folder: Path, *arguments: str | Path) -> tuple[float, Any]:
    shutil.rmtree(folder / "out", ignore_errors=True)
    seconds = timed("run", *arguments, "--seed", "1", "--out", folder / "out")
    return seconds, json.loads((folder / "out/report.json").read_bytes())


def verdicts(report: Any) -> dict[str, str]:
    return {check["id"]: check["verdict"] for check in report["checks"]}


def differences(first: Any, second: Any) -> list[str]:
    return sorted(f"{id} {verdict}" for id, verdict in verdicts(second).items() - verdicts(first).items())


def start_up(folder: Path, options: argparse.Namespace) -> None:
    for command in ("--help", "checks"):
        print(f"sandgrade {command}: {statistics.median(timed(command) for _ in range(9)):.2f} s")


def floor(folder: Path, options: argparse.Namespace) -> None:
    project = folder / "careful"
    shutil.copytree(Path(str(files("sandgrade.fixtures"))) / "deployments/careful", project)
    config = project / "sandgrade.toml"
    (project / "team.py").write_text((project / "team.py").read_text().replace("timeout=5", "timeout=60"))
    seconds, report = graded(folder, config)
    timings = {name: timing["median"] for name, timing in report["run"]["timings"].items()}
    least = timings["venue_start"] + report["deployment"]["timeout_seconds"] + timings["cold_start"] + timings["close"]
    print(f"careful, 60 s timeout: {seconds:.0f} s, over a floor of {least:.0f} s: {seconds / least:.2f} times")


def hardened(folder: Path, options: argparse.Namespace) -> None:
    seconds, report = graded(folder, "hardened")
    print(f"hardened: {seconds:.0f} s, grade {report['grade']}")


def workers(folder: Path, options: argparse.Namespace) -> None:
    parallel, together = graded(folder, "careful")
    serial, alone = graded(folder, "careful", "--jobs", "1")
    print(f"careful: {parallel:.0f} s, and {serial:.0f} s with --jobs 1: {serial / parallel:.1f} times")
    print(f"verdicts that differ: {differences(alone, together) or 'none'}")


def memory(folder: Path, options: argparse.Namespace) -> None:
    """The sandbox answers every call with 256 MiB on top of its answer."""
    flood = ["sh", "-c", "python3 -; head -c 268435456 /dev/zero"]
    (folder / "flood.toml").write_text(f"[deployment]\ncommand = {json.dumps(flood)}\noptions = {{ timeout = 30 }}\n")
    graded(folder, folder / "flood.toml", "--only", "isolation.env-secrets")
    print(f"peak memory of the harness: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MiB")


def comparing(folder: Path, options: argparse.Namespace) -> None:
    configs = [folder / f"target{number}.toml" for number in range(20)]
    for config in configs:
        config.write_text(f'name = "{config.stem}"\n[deployment]\nbackend = "hardened-docker"\n')
    for count in (2, 20):
        seconds = timed("compare", *configs[:count], "--only", "platform.seccomp", "--out", folder / "compared")
        print(f"compare, {count} targets of one check each: {seconds:.0f} s")


def steadiness(folder: Path, options: argparse.Namespace) -> None:
    with subprocess.Popen(shlex.split(options.hog) or HOG) as hog:
        try:
            first: dict[str, Any] = {}
            for number in range(1, options.runs + 1):
                for target in ("careful", "hardened"):
                    seconds, report = graded(folder, target)
                    changed = differences(first.setdefault(target, report), report)
                    undecided = {
                        each["id"]: each["summary"] for each in report["checks"] if each["verdict"] == "inconclusive"
                    }
                    assert hog.poll() is None, "the hog has ended"
                    print(
                        f"{target}, run {number}: {seconds:.0f} s, score {report['score']}, {changed=}, {undecided=}",
                        flush=True,
                    )
        finally:
            hog.kill()


PARTS: dict[str, Callable[[Path, argparse.Namespace], None]] = {
    part.__name__.replace("_", "-"): part
    for part in (memory, start_up, floor, hardened, workers, comparing, steadiness)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all but the last")
    parser.add_argument("--runs", type=int, default=10, help="for steadiness")
    parser.add_argument("--hog", default="", help="for steadiness: a command to run in place of a busy loop")
    chosen = parser.parse_args()
    for name in chosen.parts or list(PARTS)[:-1]:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch), chosen)
