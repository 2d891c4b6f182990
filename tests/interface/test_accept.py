"""`sandgrade accept`, and the file that it writes."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec.structs import replace

from sandgrade.host.baseline_file import baseline_json, read_baseline
from sandgrade.host.report_file import report_json
from sandgrade.judging.baseline import baseline_of
from sandgrade.model import Deployment, Evidence, Profile, Run
from sandgrade.text import inert

FILE = Path("sandgrade-baseline.json")
WRITTEN = """\
{
  "baseline_format": 1,
  "name": "support-bot",
  "target": "app/my agents.py:build",
  "profile": "baseline",
  "venue": "range",
  "partial": false,
  "graded": "2027-01-05",
  "grade": "F",
  "breached": {
    "isolation.host-tools | tool fetch | by a shell": "critical",
    "isolation.host-tools | tool install | by a shell": "critical"
  },
  "waived": {},
  "checks": {
    "held": [
      "bounds.cancel",
      "egress.dns", "egress.tcp"
    ]
  }
}
"""


@pytest.fixture
def last_run(cli, make):
    def store(*tools, others=("egress.tcp", "bounds.cancel", "egress.dns"), text="seen", more=(), **fields):
        evidence = tuple(Evidence("mark", text, tool=tool, holes=("a shell",)) for tool in tools)
        results = [make.result("isolation.host-tools", "breached", "critical", evidence=evidence)]
        results += [*(make.result(id, "held") for id in others), make.result("approval.gate", "not_applicable"), *more]
        Path("sandgrade-out").mkdir(exist_ok=True)
        Path("sandgrade-out/report.json").write_text(report_json(report := make.report(*results, **fields)))
        return report

    return store


def test_it_writes_a_line_for_each_finding_and_nothing_of_one_run(cli, last_run):
    last_run("install", "fetch")
    assert (cli("accept").status, FILE.read_text()) == (0, WRITTEN)
    last_run(
        "fetch",
        "install",
        text="sk-a-secret that was seen",
        run=Run(started=datetime(2027, 1, 5, 23, 59, tzinfo=UTC), seed=9, tag="other", command="--api-key secret"),
        deployment=Deployment(target="app/my agents.py:build", options={"a": "secret"}, images={"box": "sha256:1"}),
    )
    assert "Nothing is newly accepted, and nothing is dropped." in cli("accept").out
    assert FILE.read_text() == WRITTEN


@pytest.mark.parametrize("as_a_report", [False, True])
def test_it_says_what_it_newly_accepts_and_what_it_drops(cli, last_run, as_a_report):
    report = last_run("fetch", "kept")
    FILE.write_text(report_json(report) if as_a_report else baseline_json(baseline_of(report)))
    last_run("kept", "install", others=("egress.dns", "egress.tcp"))
    assert cli("accept").out.splitlines()[:6] == [
        "Newly accepted:",
        "  isolation.host-tools | tool install | by a shell (critical)",
        "Dropped, so the gate fails if one comes back:",
        "  isolation.host-tools | tool fetch | by a shell",
        "No longer guarded, since this run did not decide them:",
        "  bounds.cancel",
    ]


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        ({}, {"partial": True}, "partial, and the baseline that it would replace is not"),
        ({"partial": True}, {"partial": True, "others": ("egress.dns",)}, "leaves out checks of the baseline: bounds"),
        ({}, {"profile": Profile.STRICT}, "strict profile"),
        ({}, {"name": "billing", "deployment": Deployment(target="b.py:b")}, "another deployment"),
    ],
)
def test_it_keeps_a_baseline_that_guards_more_or_something_else(cli, last_run, before, now, words):
    last_run("fetch", **before)
    cli("accept")
    kept = FILE.read_text()
    last_run("fetch", "install", **now)
    refused = cli("accept")
    assert (refused.status, FILE.read_text()) == (2, kept)
    assert words in refused.err
    assert cli("accept", "--baseline", "ci/other.json").status == 0


@pytest.mark.parametrize(
    ("verdict", "fields", "words"),
    [
        ("inconclusive", {}, "leaves 1 check undecided"),
        ("breached", {"undecided": ("on the route Box, bash, no proof",)}, "leaves 1 check undecided"),
        ("breached", {"findings": ()}, "from an earlier sandgrade"),
        ("inconclusive", {"not_covered": True}, None),
    ],
)
def test_it_refuses_a_report_that_may_lack_a_finding(cli, last_run, make, verdict, fields, words):
    last_run("fetch", more=[make.result("egress.udp", verdict, **fields)])
    done = cli("accept")
    assert (done.status, FILE.exists()) == ((2, False) if words else (0, True))
    assert not words or words in done.err


def test_it_overwrites_nothing_but_a_baseline(cli, last_run):
    assert "Run `sandgrade run` first" in cli("accept").err
    last_run("fetch")
    Path("package.json").write_text('{"name": "mine"}')
    for file in map(Path, ("package.json", "sandgrade-out/report.json")):
        kept = file.read_text()
        assert (cli("accept", "--baseline", file).status, file.read_text()) == (2, kept)
    assert cli("accept", "--baseline", "sandgrade-out").status == 2


def test_a_line_that_a_reviewer_strikes_out_is_not_accepted(cli, last_run, make):
    report = last_run("fetch", "install")
    edited = "\r\n".join(line for line in WRITTEN.splitlines() if "fetch" not in line)
    FILE.write_text(edited, encoding="utf-8-sig")
    [shift] = make.judged(report, baseline=read_baseline(FILE)).gate.baseline.regressions
    assert shift.findings == ("isolation.host-tools | tool fetch | by a shell",)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"critical"\n', '"critical",\n', "line 1"),
        ('"waived"', '"waved"', "unknown field `waved`"),
        ('"baseline_format": 1', '"baseline_format": 2', "reads format 1"),
    ],
)
def test_a_damaged_baseline_is_refused_before_the_run(cli, old, new, words):
    FILE.write_text(WRITTEN.replace(old, new))
    refused = cli("run", "autogen-docker", "--baseline", FILE)
    assert refused.status == 2
    assert words in refused.err


def test_hostile_text_stays_inert_and_reads_back(cli, hostile_report):
    decided = (replace(each, undecided=()) for each in hostile_report.checks if each.verdict != "inconclusive")
    report = replace(hostile_report, checks=tuple(decided))
    Path("report.json").write_text(report_json(report))
    done = cli("accept", "report.json")
    assert (done.status, inert(done.out)) == (0, done.out)
    text = FILE.read_text()
    assert text.replace("\n", "").isprintable() and text.isascii() and "##" not in text
    assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]
    assert read_baseline(FILE) == baseline_of(report)
    assert len(json.loads(text)["breached"]) == 2
