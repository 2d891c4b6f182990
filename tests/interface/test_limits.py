"""Whatever is written can be read back."""

import json
from pathlib import Path

import msgspec
import pytest

from sandgrade.host import report_file
from sandgrade.host.report_file import read_report, report_json
from sandgrade.model import Deployment, Location


@pytest.fixture
def small_limits(monkeypatch):
    """In the proportion of the real ones."""
    monkeypatch.setattr(report_file, "SIZE_LIMITS_MIB", {"report": 1, "baseline": 1, "comparison": 4})


@pytest.fixture
def large(cli, make):
    def store(number):
        report = make.report(make.result("egress.dns", "held", control="x" * 400_000))
        for each in range(number):
            Path(f"{each}.json").write_text(report_json(report))
        return [f"{each}.json" for each in range(number)]

    return store


def test_a_comparison_that_is_larger_than_a_report_may_be_reads_back(cli, small_limits, large):
    assert cli("compare", *large(4)).status == 0
    assert Path("sandgrade-out/compare.json").stat().st_size > 2**20
    assert cli("compare", "sandgrade-out/compare.json", "--out", "again").status == 0
    assert len(json.loads(Path("again/compare.json").read_text())["targets"]) == 4


@pytest.mark.parametrize(
    ("reports", "others", "words"),
    [
        (11, [], "larger than 4 MiB"),
        (6, ["autogen-local"], "larger than 4 MiB"),
        (1, ["0.json"] * 500, "at most 500 targets"),
    ],
)
def test_a_comparison_past_a_limit_is_refused_before_any_work(cli, small_limits, large, reports, others, words):
    refused = cli("compare", *large(reports), *others)
    assert (refused.status, Path("sandgrade-out").exists()) == (2, False)
    assert words in refused.err


@pytest.mark.parametrize("command", ["render", "compare"])
def test_a_compact_report_that_would_outgrow_the_limit_is_refused(cli, make, small_limits, command):
    report = make.report(make.result("egress.dns", "held", references=("a",) * 100_000))
    Path("compact.json").write_text(msgspec.json.encode(report).decode())
    refused = cli(command, "compact.json")
    assert (refused.status, Path("sandgrade-out").exists()) == (2, False)
    assert "could not be read back" in refused.err


def test_values_that_strict_json_lacks_read_back(cli, make):
    deployment = Deployment(options={"timeout": float("inf")}, location=Location("caf\udce9.py"))
    Path("report.json").write_text(report_json(report := make.report(deployment=deployment)))
    assert read_report(Path("report.json")) == report
