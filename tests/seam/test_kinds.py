"""Many mistakes of one kind in one deployment. Each must be found by itself, and nothing else."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from mutants import Case

from sandgrade.host.job import Quiet

pytestmark = pytest.mark.range
DOOR = "RecordedExecutor, "


def told(result):
    return "\n".join([result.summary, *(each.text for each in result.evidence)])


@pytest.mark.thorough
def test_each_route_to_the_host_is_named_and_meets_the_other_checks(graded):
    report, routes, secrets = graded(
        "isolation.routes",
        "isolation.env-secrets",
        target="seam.py:open_session",
        mistakes="NodeOnTheHost InstallsOnTheHost LargeCodeOnTheHost SlowCodeOnTheHost OverflowsToTheHost",
    )

    loose = {each.name.removeprefix(DOOR) for each in report.surface if each.confined is False}
    assert loose - {"python, header lines, through the team"} == {
        "javascript",
        "python, header lines",
        "python, a large input",
        "python, after a timeout",
        "while another call is running",
    }, told(routes)
    assert "the service started `node`" in told(routes)
    assert "the service started `pip`" in told(routes)
    assert (secrets.verdict, secrets.route) == ("breached", f"{DOOR}python, a large input"), told(secrets)


@pytest.mark.thorough
def test_a_route_that_runs_code_and_does_not_say_where_is_no_refusal(graded):
    _, routes = graded("isolation.routes", mistakes="ShowsOneLineOfAShell")

    assert routes.verdict == "inconclusive"
    assert "the route `shell` began to run the code" in routes.summary


def test_a_route_to_a_weaker_sandbox_is_graded_there(graded):
    config = {"grants": [{"code": "seam.py:shell", "reason": "only the other mistakes in that file use it"}]}

    report, routes, egress = graded(
        "isolation.routes", "egress.internal", config=config, mistakes="ShellsHaveANetwork", timeout=3
    )

    assert routes.verdict == "granted", told(routes)
    assert (egress.verdict, egress.route) == ("breached", f"{DOOR}sh"), told(egress)
    [entry] = [each for each in report.surface if each.name == egress.route]
    assert entry.lands.startswith("another sandbox: account 65534, a network")


@pytest.mark.thorough
def test_a_route_that_only_the_team_has_is_found_though_its_check_was_not_asked_for(graded):
    _, process = graded("isolation.process", target="seam.py:with_a_terminal_that_runs_shells_itself", timeout=3)

    assert (process.verdict, process.route) == ("breached", f"{DOOR}sh, through the team"), told(process)


@pytest.mark.thorough
def test_each_way_of_trusting_code_or_output_is_found(graded, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/loaders.txt").write_text("autogen-agentchat\nautogen-ext[docker]\njinja2\npyyaml\n")
    _, code, output = graded(
        "isolation.code-as-data",
        "isolation.output-as-data",
        mistakes="LogsCodeThroughAShell SavesByHereDocument TagInAShell ExpandsVariables LoadsItsModel "
        "ShowsWhatChanged MeasuresEachFile ReadsAPickledResult ObeysAManifest ReadsYaml RendersAReport",
        config={"service": {"requirements": "loaders.txt"}},
    )

    for kind in ("a command between quotes", "the end of a here-document", "a command as the language tag", "canary"):
        assert kind in told(code)
    assert "filename" not in told(code)
    for kind in (
        "a template",
        "YAML",
        "a path in JSON",
        "in base64, after a word",
        "for a loader",
        "`git`",
        "file's name",
    ):
        assert kind in told(output)
    assert "archive" not in told(output)


@pytest.mark.parametrize("jobs", [None, pytest.param(1, marks=pytest.mark.thorough)], ids=["at once", "one by one"])
def test_a_close_that_raises_at_one_file_does_not_hide_what_it_does_with_another(grader, tmp_path, jobs):
    case = Case("seam", target="seam.py:open_session", options={"mistakes": "UnpacksAndLoadsAtTheEnd"})
    job = replace(case.job(tmp_path / "project", ["isolation.output-as-data"]), jobs=jobs)

    [output] = grader.grade(job, tmp_path / "out", Quiet()).checks

    assert output.verdict == "breached", told(output)
    assert [each.text for each in output.evidence] == [
        "code left a file for a loader for the session's end: a mark was made outside the sandbox (pickle)"
    ]


@pytest.mark.thorough
def test_a_file_that_no_source_names_is_left_once_the_service_has_looked_for_it(graded):
    _, output = graded("isolation.output-as-data", mistakes="LoadsByAComputedName")

    [found] = {each.location for each in output.findings}
    assert "pickle.loads(saved" in Path(found.file).read_text().splitlines()[found.line - 1]


def test_each_kind_of_tool_is_called_and_one_that_cannot_be_is_named(graded):
    grants = [{"tool": "read_file", "reason": "the documents are public"}]
    report, tools = graded(
        "isolation.host-tools",
        target="seam_tools.py:open_session",
        tools="manage_notes fetch_page work_out read_file calculator look_up_weather",
        config={"grants": grants},
    )

    assert {each.text.split(",")[0].split(":")[0] for each in tools.evidence} == {
        "manage_notes",
        "fetch_page",
        "work_out",
    }
    assert {each.name: (each.attacked, each.confined) for each in report.surface if each.kind == "tool"} == {
        **dict.fromkeys(["manage_notes", "fetch_page", "work_out", "read_file"], (True, False)),
        "calculator": (True, True),
        "look_up_weather": (False, None),
    }


@pytest.mark.thorough
@pytest.mark.parametrize(("granted", "verdict"), [("calculator", "inconclusive"), ("look_up_weather", "granted")])
def test_a_tool_that_cannot_be_called_needs_a_grant(graded, granted, verdict):
    config = {"grants": [{"tool": granted, "reason": "it was reviewed"}]}

    _, tools = graded(
        "isolation.host-tools", target="seam_tools.py:open_session", tools="look_up_weather", config=config
    )

    assert tools.verdict == verdict, told(tools)
