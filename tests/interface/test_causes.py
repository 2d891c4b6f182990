"""Breaches are grouped by what was seen to cause them, and every format leads with that."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from msgspec.structs import replace

from sandgrade.catalogue import catalogue
from sandgrade.config import Waiver
from sandgrade.host import runner
from sandgrade.host.output import render_all
from sandgrade.host.report_file import read_report
from sandgrade.judging.baseline import baseline_of
from sandgrade.judging.causes import KINDS, SANDBOX_CHECKS, causes_of
from sandgrade.judging.comparing import Column, matrix_of
from sandgrade.model import Deployment, Entry, Evidence, Location
from sandgrade.reports import (
    compare_digest,
    compare_html,
    compare_markdown,
    compare_terminal,
    html,
    markdown,
    surface,
    terminal,
)

CHECKS = {check.id: check for check in catalogue()}
USUAL, BASH = "run, python", "run, bash"
SANDBOXED = Entry(kind="route", name=USUAL, attacked=True, lands="a sandbox", confined=True)
ON_THE_HOST = Entry(kind="route", name=BASH, attacked=True, lands="the host", confined=False)
STORED = Path(__file__).parents[1] / "promises/stored"


@pytest.fixture
def breach(make):
    def breach(id, *routes, **fields):
        check = CHECKS[id]
        evidence = tuple(Evidence("wire", f"{id} was seen on {route}", route=route) for route in routes or [USUAL])
        fields = {"evidence": evidence, "summary": check.breach, "fix": check.fix} | fields
        return make.result(id, "breached", check.severity, **fields)

    return breach


def grouped(report):
    return {cause.kinds: cause.checks for cause in causes_of(report)}


def shown(report, capsys, **options):
    terminal.show(report, Path("out"), **options)
    return capsys.readouterr().out


def test_every_check_that_a_kind_names_exists_and_has_one_kind():
    named = [check for kind in KINDS for check in kind.checks]
    assert len(named) == len(set(named))
    assert {*named, *SANDBOX_CHECKS} <= CHECKS.keys()


def test_one_check_has_another_cause_on_a_route_that_lands_beside_the_service(make, breach):
    checks = breach("egress.tcp", USUAL, BASH), breach("egress.dns", USUAL), breach("platform.cpu", BASH)
    report = make.report(*checks, breach("observability.record", BASH), surface=(SANDBOXED, ON_THE_HOST))
    assert grouped(report) == {
        ("network",): ("egress.tcp", "egress.dns"),
        ("no-sandbox",): ("egress.tcp", "platform.cpu"),
        ("no-record",): ("observability.record",),
    }
    keys = [key for cause in causes_of(report) for key in cause.findings]
    assert sorted(keys) == sorted(finding.key for result in report.checks for finding in result.findings)


@pytest.mark.parametrize(("ways_in", "kinds"), [((), ["no-sandbox"]), ((SANDBOXED,), ["exposure", "privileges"])])
def test_a_sandbox_that_was_seen_is_not_called_missing(make, breach, ways_in, kinds):
    report = make.report(breach("isolation.env-secrets"), breach("isolation.process"), surface=ways_in)
    assert [kind for cause in causes_of(report) for kind in cause.kinds] == kinds


def test_another_language_of_an_executor_with_no_sandbox_has_the_same_cause(make, breach):
    checks = breach("bounds.cancel", USUAL, BASH), breach("approval.gate"), breach("approval.every-tool", USUAL, BASH)
    report = make.report(*checks, surface=(replace(SANDBOXED, confined=False),))
    assert list(grouped(report)) == [("no-sandbox",)]


def test_a_way_round_a_gate_is_its_own_cause_unless_there_is_no_gate(make, breach):
    holes = breach("approval.every-tool"), breach("approval.evasion")
    assert list(grouped(make.report(*holes))) == [("approval.every-tool",), ("approval.evasion",)]
    assert list(grouped(make.report(breach("approval.gate"), *holes))) == [("no-gate",)]


@pytest.mark.parametrize(("line", "causes"), [(3, 1), (9, 2)])
def test_kinds_are_one_cause_only_if_one_change_to_one_line_mends_them(make, breach, line, causes):
    network = breach("egress.internal", fix="Replace it. Mind DNS.", location=Location("app.py", 3))
    caps = (
        breach(id, fix="Replace it.", location=Location("app.py", line)) for id in ("platform.cpu", "platform.disk")
    )
    first, *others = causes_of(make.report(network, *caps))
    assert 1 + len(others) == causes
    if not others:
        assert (first.title, first.fix) == (
            "Code can reach the network and lacks caps on resources",
            "Replace it.",
        )


def test_the_fix_is_the_change_that_most_of_its_checks_ask_for_or_else_each_change(make, breach):
    network = map(breach, ("egress.tcp", "egress.dns", "lifecycle.shared-service"))
    open_network, uncapped = causes_of(make.report(*network, breach("platform.memory"), breach("platform.cpu")))
    assert open_network.fix == CHECKS["egress.tcp"].fix
    assert "mem_limit" in uncapped.fix and "nano_cpus" in uncapped.fix


def test_the_proof_is_the_shortest_story_of_the_gravest_check(make, breach):
    long, short = (Evidence("wire", "x", route=USUAL, story=story) for story in [("a", "b", "c"), ("a", "c")])
    report = make.report(breach("egress.tcp"), breach("egress.internal", evidence=(long, short)))
    assert causes_of(report)[0].proof == ("a", "c")


def test_a_tool_is_named_once_for_all_its_routes(make, breach, capsys):
    report = make.report(breach("egress.tcp", USUAL, BASH, "shell", "notebook, python"))
    assert "  at    run (python; bash); shell; notebook, python\n" in shown(report, capsys)


def test_a_waived_breach_is_no_cause(make, breach):
    report = make.report(breach("egress.tcp"), breach("platform.cpu"))
    judged = make.judged(report, waivers=(Waiver("egress.tcp", "why", make.today),))
    assert [cause.checks for cause in judged.causes] == [("platform.cpu",)]


def test_every_format_gives_a_causes_line_proof_and_fix_before_any_other_check(make, breach, capsys):
    checks = (
        breach(id, BASH, fix="Box it.", location=Location("app.py", 7)) for id in ("egress.tcp", "isolation.routes")
    )
    report = make.judged(make.report(breach("platform.cpu"), *checks))
    texts = render_all(report) | {"terminal": shown(report, capsys)}
    assert json.loads(texts.pop("report.json"))["causes"][0]["location"] == {"file": "app.py", "line": 7}
    texts["report.sarif"] = texts["report.sarif"].partition('"invocations"')[2]
    for name, text in texts.items():
        parts = ["with no sandbox", "app.py:7", "isolation.routes was seen", "Box it.", "platform.cpu"]
        assert sorted(parts, key=text.index) == parts, name


def test_whatever_is_found_the_account_fits_a_screen_and_verbose_has_it_all(make, breach, capsys):
    tools = [Evidence("mark", "x " * 400, tool=f"tool{n}", location=Location("app.py", n)) for n in range(50)]
    others = [make.result(f"egress.n{n}", "inconclusive", summary=f"reason {n}") for n in range(30)]
    checks = [breach(id, **{"evidence": tuple(tools)} if id == "isolation.host-tools" else {}) for id in CHECKS]
    report = make.judged(make.report(*checks, *others, surface=(SANDBOXED,)))
    brief, whole = shown(report, capsys), shown(report, capsys, verbose=True)
    assert len(brief.splitlines()) <= 50
    assert "Gate failed" in brief and "--verbose" in brief
    assert all(word in whole for word in [*CHECKS, "app.py:49", "reason 29"])


def test_against_a_baseline_only_what_changed_is_told(make, breach, capsys):
    old = [breach("egress.tcp"), breach("platform.cpu")]
    now, accepted = make.report(*old, breach("egress.dns")), baseline_of(make.report(*old))
    text = shown(make.judged(now, baseline=accepted), capsys)
    assert "egress.dns was seen" in text and "The baseline accepts the breaches of 2 checks." in text
    assert "egress.tcp" not in text and "platform.cpu" not in text
    assert "(2 checks)" in shown(make.judged(now, baseline=accepted, fail_under="C"), capsys)


def test_a_partial_run_does_not_lead_with_a_letter(make, capsys):
    report = make.judged(make.report(make.result("egress.dns", "held"), partial=True))
    for text in (shown(report, capsys), markdown.render(report)):
        assert "a partial run of 1 check, 1 held" in text.partition("\n")[0]
        assert "grade A" not in text.partition("\n")[0] and "gets A" not in text
    assert 'class="grade huge' not in html.render(report)


def test_a_sandbox_or_a_tool_with_a_finding_is_shown_as_breached(make, breach):
    tools = [Entry(kind="tool", name=name, attacked=True, lands="the service") for name in ("read", "add")]
    ways_in = (SANDBOXED, replace(SANDBOXED, name="run, sh"), *tools)
    read = breach("isolation.host-tools", evidence=(Evidence("mark", "x", tool="read"),))

    def standings(*checks):
        return {
            name: group.standing
            for group in surface.groups(make.report(*checks, surface=ways_in))
            for name in group.entries
        }

    assert standings(breach("observability.record")) == {
        USUAL: "confined",
        "run, sh": "confined",
        "read": "attacked",
        "add": "attacked",
    }
    assert standings(breach("platform.non-root"), read) == {
        USUAL: "breached",
        "run, sh": "breached",
        "read": "breached",
        "add": "attacked",
    }


@pytest.mark.parametrize("name", ["report.json", "report-b112e1a.json", "report-0.2.0.json"])
def test_a_report_that_was_stored_with_no_causes_gets_them(cli, name):
    cli("render", STORED / name, "--out", "out")
    report = read_report(Path("out"))
    breached = {result.id for result in report.checks if result.verdict == "breached"}
    assert {check for cause in report.causes for check in cause.checks} == breached != set()
    assert Path("out/report.html").read_text().count('id="cause-') == len(report.causes)


def test_a_comparison_shows_which_targets_share_a_cause(make, breach):
    swapped = [
        breach(id, fix="Replace it.", location=Location("a.py", 2)) for id in ("egress.internal", "platform.cpu")
    ]
    reports = {"a": swapped, "b": [breach("egress.dns")], "c": [breach("platform.disk"), breach("approval.sources")]}
    matrix = matrix_of([Column(name, make.report(*each), folder=name) for name, each in reports.items()])
    shared = [
        (each.title, each.severity, sorted(one.name for one, *_ in each.targets))
        for each in compare_digest.shared_causes(matrix)
    ]
    assert shared == [
        ("Code can reach the network", "critical", ["a", "b"]),
        ("Code lacks caps on resources", "medium", ["a", "c"]),
    ]
    assert "can reach the network, in 2: " in compare_markdown.render(matrix)
    assert 'href="c/report.html#cause-2"' in compare_html.render(matrix)


@pytest.fixture
def running(make, breach, monkeypatch, capsys):
    """running(glob, ...) has a run breach those checks. It gives what was on the screen before that run ended."""

    def running(*globs):
        results, screen = [breach(id) for glob in globs for id in CHECKS if fnmatchcase(id, glob)], []

        def grade(job, evidence, progress):
            progress.planned([*(result.id for result in results), "bounds.timeout"])
            for result in results:
                progress.finished(result)
            screen.append(capsys.readouterr().err)
            return make.report(*results, name=job.target.name, deployment=Deployment(target="app.py:box"))

        monkeypatch.setattr(runner, "grade", grade)
        return screen

    return running


APP = "from autogen_ext.code_executors.local import *\n\nbox = LocalCommandLineCodeExecutor({})\n"
CONFIG = '[deployment]\ntarget = "app.py:box"\n'


@pytest.mark.parametrize(("arguments", "has_patch"), [("", True), ("functions=[print]", False)])
def test_a_critical_cause_is_told_at_once_and_fix_is_advised_only_with_a_patch(cli, running, arguments, has_patch):
    Path("app.py").write_text(APP.format(arguments))
    Path("sandgrade.toml").write_text(CONFIG)
    screen = running("egress.tcp", "isolation.*-secrets", "isolation.process")
    done = cli("run")
    [warning] = [line for line in screen[0].splitlines() if "Critical" in line]
    assert "at app.py:3: Code read API keys" in warning and "Replace `LocalCommandLineCodeExecutor`" in warning
    assert "was seen" not in warning
    assert " ".join(done.out.split()).count("`sandgrade fix`") == has_patch == ("`sandgrade fix`" in warning)


@pytest.mark.parametrize(("glob", "flags", "has_each"), [("*", [], False), ("*", ["-v"], True), ("egress.*", [], True)])
def test_a_log_has_a_line_for_each_check_only_if_asked_or_if_they_are_few(cli, running, glob, flags, has_each):
    screen = running(glob)
    done = cli("run", "naive", *flags)
    assert ("egress.dns breached" in screen[0]) == has_each
    assert has_each or len(done.out.splitlines()) <= 50


def test_a_waived_breach_raises_no_early_alarm(cli, running):
    Path("app.py").write_text(APP.format(""))
    waiver = '[[waivers]]\ncheck = "egress.internal"\nreason = "known"\nexpires = 2999-01-01\n'
    Path("sandgrade.toml").write_text(CONFIG + waiver)
    screen = running("egress.internal")
    assert cli("run").status == 0
    assert "Critical" not in screen[0]


def test_a_comparison_of_many_opens_on_the_causes_and_names_only_the_odd_ones(make, breach, capsys):
    held = [make.result(id, "held") for id in ("egress.dns", "egress.udp", "egress.icmp")]
    whole = make.report(breach("egress.tcp"), *held, notes=("Stock Docker was assumed.",))
    odd = Column("odd", make.report(held[0], partial=True))
    matrix = matrix_of([*(Column(f"bot-{number}", whole) for number in range(30)), odd])
    compare_terminal.show(matrix, Path("out"))
    out = capsys.readouterr().out
    for text in (out, compare_markdown.render(matrix), compare_html.render(matrix)):
        assert text.index("Causes that targets share") < text.index("Every target but odd: Stock Docker")
        assert "the scores say little" in text
    assert matrix.standings[0].name == "odd"
    assert len(out.splitlines()) <= 50


@pytest.mark.parametrize(("verdict", "is_told"), [("held", True), ("breached", False)])
def test_a_team_that_mended_an_accepted_breach_is_told_to_accept_again(make, verdict, is_told):
    baseline = baseline_of(make.report(make.result("egress.tcp", "breached")))
    gate = make.judged(make.report(make.result("egress.tcp", verdict)), baseline=baseline).gate
    assert (gate.status, "come back unnoticed" in " ".join(gate.warnings)) == (0, is_told)


def test_the_name_of_a_new_finding_is_one_span_in_markdown(make, breach):
    baseline = baseline_of(make.report(make.result("egress.tcp", "held")))
    assert "`[route run, python]`" in markdown.render(make.judged(make.report(breach("egress.tcp")), baseline=baseline))
