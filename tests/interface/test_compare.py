"""`compare` on stored reports, which needs no engine. tests/backends/ has it grade for real."""

import io
import json
import re
import shutil
import unicodedata
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from rich.console import Console

from sandgrade.judging.comparing import Column, matrix_of
from sandgrade.model import Profile, Run
from sandgrade.reports import compare_html, compare_markdown, compare_terminal


def columns(reports):
    return [Column(name, report, folder=f"targets/{name}") for name, report in reports.items()]


def test_differences_come_first_and_the_gravest_leads(reports):
    matrix = matrix_of(columns(reports))
    assert [row.check.id for row in matrix.differences] == ["egress.dns", "bounds.cancel", "platform.cpu"]
    assert [row.check.id for row in matrix.agreements] == ["isolation.process"]
    assert [result and result.verdict for result in matrix.differences[1].results] == [
        "not_applicable",
        None,
        "breached",
    ]


def test_the_score_counts_only_checks_that_apply_to_all(reports):
    matrix = matrix_of(columns(reports))
    assert matrix.shared_checks == 3
    assert [(each.name, each.score) for each in matrix.standings] == [("shut", 100), ("half", 95), ("open", 65)]


def test_unlike_runs_are_pointed_out(reports):
    assert matrix_of(columns(reports)).caveats == ()
    reports["half"] = replace(reports["half"], profile=Profile.STRICT, partial=True, run=Run(limits={"turns": 9}))
    profile, limit, partial = matrix_of(columns(reports)).caveats
    assert "baseline for shut, open; strict for half" in profile
    assert "turns" in limit and "9 for half" in limit
    assert partial.startswith("half: The report is partial")


def test_stored_reports_give_every_format_and_keep_their_evidence(stored, cli):
    done = cli("compare", "open", "shut/report.json", "--out", "out")
    assert done.status == 0
    assert done.out.index("Where they differ") < done.out.index("egress.dns") < done.out.index("isolation.process")
    assert "0.50 (0.25 to 1.50)" in done.out
    assert "| egress.dns | high | ✓ | ✗ |" in Path("out/compare.md").read_text()
    document = json.loads(Path("out/compare.json").read_text())
    assert document["format"] == 1
    assert [(each["name"], each["error"]) for each in document["targets"]] == [("open", None), ("shut", None)]
    assert document["targets"][0]["report"] == json.loads(Path("open/report.json").read_text())
    assert Path("out/targets/shut/evidence/dns.pcap").read_text() == "packets of shut"


def test_a_comparison_can_be_added_to_in_place(stored, cli):
    cli("compare", "open", "shut", "--out", "out")
    assert cli("compare", "out", "half", "--out", "out").status == 0
    names = [each["name"] for each in json.loads(Path("out/compare.json").read_text())["targets"]]
    assert names == ["open", "shut", "half"]
    assert Path("out/targets/open/evidence/dns.pcap").read_text() == "packets of open"


def test_reports_of_one_name_are_told_apart(stored, cli):
    shutil.copytree("open", "Open again")
    cli("compare", "open", "Open again", "open", "--out", "out")
    targets = json.loads(Path("out/compare.json").read_text())["targets"]
    assert [each["name"] for each in targets] == ["open", "Open again", "open-2"]
    assert len({each["folder"] for each in targets}) == 3


def test_a_stored_comparison_cannot_steer_where_files_go(stored, cli):
    cli("compare", "open", "--out", "out")
    document = json.loads(Path("out/compare.json").read_text())
    document["targets"][0] |= {"name": "../../escaped", "folder": "../shut"}
    Path("out/compare.json").write_text("\ufeff" + json.dumps(document))
    assert cli("compare", "out/compare.json", "--out", "again").status == 0
    assert [path.name for path in Path("again/targets").iterdir()] == ["escaped"]
    assert not Path("again/targets/escaped/evidence").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((), "nothing to compare"),
        (("open", "autogen-dokcer"), "Did you mean autogen-docker?"),
        (("open", "absent.json"), "absent.json does not exist"),
        (("open", "cut.json"), "not a sandgrade report"),
        (("odd.json",), "not a valid comparison"),
        (("open", "docker", "--only", "nothing.*"), "No check matches"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(stored, cli, words, cause):
    Path("cut.json").write_text('{"format": 1, ')
    Path("odd.json").write_text('{"format": 1, "targets": [3]}')
    done = cli("compare", *words)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err and "Traceback" not in done.err
    assert not Path("sandgrade-out").exists()


@pytest.mark.parametrize("count", [0, 20])
def test_any_number_of_columns_fits_a_terminal(reports, count):
    many = [Column(f"sandbox-{number}", reports["open" if number % 2 else "shut"]) for number in range(count)]
    console = Console(file=io.StringIO(), width=80)
    compare_terminal.show(matrix_of([*many, Column("broken", None, "No such image.")]), Path("out"), console)
    lines = console.file.getvalue().splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(line.count("✗") + line.count("✓") for line in lines if line.startswith("egress.dns")) == count
    assert "COULD NOT START broken: No such image." in lines


@pytest.fixture
def hostile_matrix(hostile_report, reports):
    text = hostile_report.name
    versions = replace(hostile_report, deployment=replace(hostile_report.deployment, versions={text: text}))
    return matrix_of([Column(text, versions, folder="targets/x"), *columns(reports), Column(text, None, text)])


def test_hostile_text_stays_text(hostile_matrix):
    console = Console(file=io.StringIO(), width=61)
    compare_terminal.show(hostile_matrix, Path("out"), console)
    markdown, page = compare_markdown.render(hostile_matrix), compare_html.render(hostile_matrix)
    for text in (console.file.getvalue(), markdown, page):
        assert not [mark for mark in set(text) if unicodedata.category(mark) in ("Cc", "Cf") and mark not in "\n\t"]
        assert not re.search(r"^\s*::[\w-]+.*::|##\w*\[", text, re.MULTILINE)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inlines = {child.type for token in blocks for child in token.children or ()}
    assert inlines <= {"text", "code_inline", "strong_open", "strong_close"}
    assert "html_block" not in {token.type for token in blocks}
    assert page.count("<script") == 1 and "<img" not in page and "<h6" not in page


def test_a_way_in_that_was_not_attacked_is_pointed_out(routed_report):
    assert matrix_of([Column("a", routed_report)]).caveats == (
        "Every target: 1 of its routes and tools was not attacked.",
    )
