"""The gate, finding by finding."""

import json
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from sandgrade.catalogue import catalogue
from sandgrade.config import Config, DeploymentConfig, Grant, Waiver
from sandgrade.errors import UndecidedWay
from sandgrade.fixtures.places import area_name, image_name, path_name
from sandgrade.harness.outcomes import attributed
from sandgrade.judging import verdicts
from sandgrade.judging.baseline import baseline_of
from sandgrade.judging.findings import check_of, findings_in
from sandgrade.judging.gate import fails_on
from sandgrade.judging.verdicts import Outcome
from sandgrade.model import Entry, Evidence, Grade, Location, Verdict
from sandgrade.reports import html, markdown, sarif, terminal

TOOLS = "isolation.host-tools"
[CHECK] = [check for check in catalogue() if check.id == TOOLS]
READS = Evidence("mark", "read_file opened a file", tool="read_file", holes=("a path to read",))
SHELL = Evidence("mark", "install made a mark", tool="install", holes=("a shell",))
READS_KEY, SHELL_KEY = f"{TOOLS} | tool read_file | by a path to read", f"{TOOLS} | tool install | by a shell"


@pytest.fixture
def seeing(make):
    def report(*evidence, **fields):
        result = make.result(TOOLS, "breached" if evidence else "held", "critical", evidence=evidence, **fields)
        return make.report(make.result("egress.dns", "held"), result)

    return report


@pytest.fixture(params=[baseline_of, lambda report: report], ids=["short", "report"])
def accepted(request):
    return request.param


def keys(*evidence):
    return [finding.key for finding in findings_in(TOOLS, evidence)]


def trial(**fields):
    usual = {"route": SimpleNamespace(name="Box, python"), "probes": {}, "surface": [], "doubts": []}
    config = Config(deployment=DeploymentConfig(), grants=fields.get("grants", ()))
    return SimpleNamespace(**usual | fields, config=config)


@pytest.mark.parametrize(
    ("added", "name"),
    [
        (SHELL, "tool install | by a shell"),
        (replace(SHELL, tool="read_file"), "tool read_file | by a shell"),
        (replace(READS, tool="read_note"), "tool read_note | by a path to read"),
        (Evidence("mark", "x", route="Box, bash"), "route Box, bash"),
        (Evidence("canary", "x", place="DATABASE_URL"), "place DATABASE_URL"),
    ],
)
def test_a_new_finding_of_a_breached_check_fails_and_says_how_to_accept_it(make, seeing, accepted, added, name):
    now = seeing(READS, added)
    gate = make.judged(now, baseline=accepted(seeing(READS))).gate
    [shift] = gate.baseline.regressions
    assert (gate.status, shift.findings, shift.text) == (1, (f"{TOOLS} | {name}",), f"has 1 new finding: [{name}]")
    assert gate.failures[1].startswith("1 finding is new") and "`sandgrade accept`" in gate.failures[1]
    assert fails_on(gate, now.checks[1])
    assert make.judged(now, baseline=accepted(now)).gate.status == 0


def test_one_finding_in_place_of_another_fails_and_one_fewer_is_an_improvement(make, seeing, accepted):
    assert make.judged(seeing(SHELL), baseline=accepted(seeing(READS))).gate.status == 1
    gate = make.judged(seeing(READS), baseline=accepted(seeing(READS, SHELL))).gate
    assert gate.status == 0
    assert [shift.text for shift in gate.baseline.improvements] == [
        "no longer has 1 finding: [tool install | by a shell]"
    ]


def test_a_key_ignores_the_text_the_run_s_markers_and_the_executor_beside_a_tool():
    assert keys(READS, replace(READS, text="other words", route="Box, python")) == [READS_KEY]
    marked = (Evidence("files", "x", place=f"/data/{marker}.txt") for marker in ("sg0123456789", "sgabcdef0123"))
    assert keys(*marked) == [f"{TOOLS} | place /data/*.txt"]


def test_no_name_can_pass_for_another_finding_or_act_on_a_reader():
    names = ["a | by a shell", "a %7C by a shell", "\x1b[2J\n::error::<b>`@x`##[x]", "é\udc80", "x" * 300, "x" * 301]
    found = keys(replace(SHELL, tool="a"), *(Evidence("mark", "x", tool=name) for name in names))
    assert len(set(found)) == len(names) + 1
    for key in found:
        assert key.isascii() and key.isprintable() and len(key) < 200 and check_of(key) == TOOLS
        assert not [mark for mark in ("::", "<", "`", "@", "#", "[") if mark in key]


def test_a_place_is_named_alike_in_every_copy_of_the_project_and_for_every_tag():
    def names(copy, temporary):
        folder = Path(f"/srv/jobs/1/{copy}/app")
        one = SimpleNamespace(
            service=SimpleNamespace(folder=folder, project=folder, home=None),
            site=SimpleNamespace(project="/srv/jobs/1/app", home="/home/service"),
        )
        paths = [folder / ".env", "/home/service/.aws/credentials", f"/tmp/{temporary}/in", "/srv/data"]
        return [*(path_name(one, path) for path in paths), area_name(one, folder / copy)]

    assert names("0a1b2c", "box-k3j") == names("ffe912", "box-9_z")
    assert names("0a1b2c", "a") == ["project/.env", "home/.aws/credentials", "/tmp/*/in", "/srv/data", "project"]
    references = ["hub.test:5000/box", "hub.test:5000/box:1", "hub.test:5000/box:2@sha256:" + "a" * 64]
    assert set(map(image_name, references)) == {"hub.test:5000/box"}


def test_every_route_and_tool_keeps_its_finding_and_its_evidence_past_the_cap():
    many = tuple(replace(SHELL, tool=f"tool{number}", text=f"{number}.{n}") for number in range(30) for n in range(3))
    other = Evidence("mark", "on bash", route="Box, bash")
    outcomes = [Outcome(Verdict.BREACHED, evidence=many), Outcome(Verdict.BREACHED, evidence=(other,))]
    result = verdicts.judge(CHECK, outcomes, None)
    assert [each.tool or each.route for each in result.findings] == [*(f"tool{n}" for n in range(30)), "Box, bash"]
    assert [each.text for each in result.evidence] == [each.text for each in result.findings]


def test_evidence_that_says_nothing_of_itself_gets_its_route_and_its_probes():
    bare = Evidence("proc", "shared")
    probes = {"pid": [bare], "net": [bare], "ipc": [], "a shell": [SHELL]}
    outcome = attributed(trial(probes=probes), Outcome(Verdict.BREACHED, evidence=(bare, SHELL)), None)
    assert keys(*outcome.evidence) == [*(f"{TOOLS} | route Box, python | by {n}" for n in ("pid", "net")), SHELL_KEY]


UNTRIED = [Entry(kind="tool", name="send", attacked=False, reason="it hung")]


@pytest.mark.parametrize(
    ("fields", "error", "other_route", "words"),
    [
        ({"surface": UNTRIED}, None, Outcome(Verdict.HELD), "the tool send could not be attacked: it hung"),
        ({"surface": UNTRIED, "grants": [Grant(tool="send", reason="r")]}, None, Outcome(Verdict.HELD), None),
        ({"surface": [replace(UNTRIED[0], attacked=True)]}, TimeoutError("late"), Outcome(Verdict.HELD), "stopped"),
        ({"doubts": [UndecidedWay("through shell, it hung")]}, None, Outcome(Verdict.HELD), "through shell, it hung"),
        ({}, None, Outcome(Verdict.INCONCLUSIVE, "no proof"), "on the route Box, python, no proof"),
        ({}, None, Outcome(Verdict.INCONCLUSIVE, "never", out_of_sight=True), None),
    ],
)
def test_an_accepted_breach_does_not_hide_what_could_not_be_decided(make, seeing, fields, error, other_route, words):
    outcomes = [
        attributed(trial(**fields), Outcome(Verdict.BREACHED, evidence=(READS,)), error),
        attributed(trial(), other_route, None),
    ]
    now = make.report(make.result("egress.dns", "held"), verdicts.judge(CHECK, outcomes, None))
    gate = make.judged(now, baseline=seeing(READS)).gate
    assert (gate.status, fails_on(gate, now.checks[1])) == ((2, True) if words else (0, False))
    assert not words or words in gate.doubts[0]
    waived = make.judged(now, waivers=(Waiver(TOOLS, "why", make.today),))
    assert waived.grade == ("?" if words else "A")


def test_a_pass_mark_counts_a_check_that_the_baseline_never_had(make, seeing, accepted):
    older = accepted(make.report(make.result("egress.dns", "held")))
    judged = make.judged(seeing(SHELL), baseline=older, fail_under=Grade.A)
    assert (judged.grade, judged.gate.status) == ("F", 1)
    assert judged.gate.baseline.regressions[0].text.startswith("is not in the baseline, and is breached, with 1 new")
    assert "below A" in judged.gate.failures[-1]


@pytest.fixture
def waiver(make):
    return lambda *findings: (Waiver(TOOLS, "why", make.today + timedelta(60), findings),)


def test_a_waiver_that_lists_findings_covers_no_other(make, seeing, waiver):
    covered = make.judged(seeing(READS), waivers=waiver(READS_KEY))
    assert (covered.gate.status, covered.grade, covered.gate.warnings) == (0, "A", ())
    beyond = make.judged(seeing(READS, SHELL), waivers=waiver(READS_KEY))
    assert (beyond.gate.status, beyond.grade) == (1, "F")
    assert SHELL_KEY in beyond.gate.warnings[0] and READS_KEY not in beyond.gate.warnings[0]


def test_a_waiver_of_a_whole_check_warns_until_a_baseline_bounds_it(make, seeing, waiver, accepted):
    first = make.judged(seeing(READS), waivers=waiver())
    assert first.gate.status == 0
    assert f'will cover new findings too. List today\'s in its `findings`: "{READS_KEY}"' in first.gate.warnings[0]
    same = make.judged(seeing(READS), waivers=waiver(), baseline=accepted(first)).gate
    assert (same.status, same.warnings) == (0, ())
    for before in (first, seeing(READS)):
        assert make.judged(seeing(READS, SHELL), waivers=waiver(), baseline=accepted(before)).gate.status == 1
    assert make.judged(seeing(READS), baseline=accepted(first)).gate.status == 1


@pytest.fixture
def with_a_new_tool(make, seeing):
    old = [replace(READS, tool=f"old{number}", text=f"old{number} opened a file") for number in range(20)]
    now = seeing(*old, SHELL, location=Location("old.py", 3))
    *findings, new = now.checks[1].findings
    result = replace(now.checks[1], findings=(*findings, replace(new, location=Location("new.py", 7))))
    return make.judged(replace(now, checks=(now.checks[0], result)), baseline=baseline_of(seeing(*old)))


def test_sarif_has_a_result_for_each_finding(with_a_new_tool):
    new, *old = results = json.loads(sarif.render(with_a_new_tool))["runs"][0]["results"]
    assert len({each["partialFingerprints"]["primaryLocationLineHash"] for each in results}) == 21
    assert (new["partialFingerprints"]["sandgradeFinding/v1"], new["baselineState"]) == (SHELL_KEY, "new")
    assert {each["baselineState"] for each in old} == {"unchanged"}
    assert new["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "new.py"
    assert SHELL.text in new["message"]["text"] and "old" not in new["message"]["text"]


def test_each_format_shows_the_new_finding_before_the_accepted_ones(with_a_new_tool, capsys):
    terminal.show(with_a_new_tool, verbose=True)
    for text in (capsys.readouterr().out, markdown.render(with_a_new_tool), html.render(with_a_new_tool)):
        assert text.index("tool install | by a shell") < text.index("tool old0")
        assert text.index(SHELL.text) < text.index("old0 opened a file")
        assert "new.py:7" in text
