"""The command line round a made-up runner. test_end_to_end.py has the real one."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sandgrade.catalogue import catalogue
from sandgrade.errors import SetupError
from sandgrade.host import runner
from sandgrade.host.report_file import read_report, report_json
from sandgrade.model import Deployment, Evidence, Run
from sandgrade.reports import progress

FILES = {"report.json", "report.html", "report.md", "report.sarif", "junit.xml"}
CONFIG = '[deployment]\nbackend = "autogen-docker"\n'


@pytest.fixture
def fake(monkeypatch, make):
    """Gives one medium breach, with a capture."""
    state = SimpleNamespace(jobs=[], capture="first.pcap", midway=lambda: None, unwound=False)

    def grade(job, evidence, progress):
        state.jobs.append(job)
        (evidence / state.capture).write_bytes(b"packets")
        try:
            state.midway()
        finally:
            state.unwound = True
        seen = (Evidence("wire", "a packet", f"evidence/{state.capture}"),)
        breach = make.result("egress.tcp", "breached", "medium", evidence=seen)
        deployment = Deployment(target=job.target.config.deployment.subject)
        return make.report(breach, name=job.target.name, deployment=deployment, profile=job.profile)

    monkeypatch.setattr(runner, "grade", grade)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    yield state
    signal.signal(signal.SIGINT, inherited)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_run_passes_its_flags_on_and_writes_every_format(cli, fake):
    flags = "--profile Strict --only egress.* --only bounds.* --stand-in box:1 --jobs 3 --seed 7 --out deep/out"
    assert cli("run", "autogen-docker", *flags.split()).status == 1
    job = fake.jobs[0]
    assert (job.profile, job.only, job.stand_ins, job.jobs, job.seed) == (
        "strict",
        ("egress.*", "bounds.*"),
        ("box:1",),
        3,
        7,
    )
    assert contents("deep/out").keys() == FILES | {"evidence/first.pcap"}
    assert read_report(Path("deep/out")).gate.status == 1


def test_the_flag_outranks_the_config_and_both_count_beside_a_baseline(cli, fake):
    Path("sandgrade.toml").write_text('fail_under = "c"\n' + CONFIG)
    assert cli("run", "--out", "accepted").status == 0
    assert cli("run", "--fail-under", "b").status == 1
    assert cli("run", "autogen-docker", "--baseline", "accepted/report.json").status == 0
    Path("sandgrade.toml").write_text('fail_under = "b"\n' + CONFIG)
    assert cli("run", "--baseline", "accepted/report.json").status == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--baseline missing.json", "does not exist"),
        ("--baseline sandgrade-out/report.json", "overwrite its own baseline"),
        ("--baseline sandgrade-out", "overwrite its own baseline"),
        ("--baseline sandgrade-out/report.json --out new --profile strict", "graded with the baseline profile"),
        ("--baseline-max-age 30", "no baseline"),
        ("--out sandgrade-out/report.md/inside", "not a writable folder"),
        ("--out loop", "not a writable folder"),
        ("--out loop/inside --baseline sandgrade-out", "not a writable folder"),
        ("--baseline loop", "does not exist"),
        pytest.param("--out " + "x" * 300, "too long", id="long name"),
        ("--jobs 0", "at least 1"),
        ("--fail-under E", "invalid choice"),
    ],
)
def test_bad_input_is_refused_before_the_run(cli, fake, words, message):
    cli("run", "autogen-docker")
    Path("loop").symlink_to("loop")
    refused = cli("run", "autogen-docker", *words.split())
    assert (refused.status, len(fake.jobs)) == (2, 1)
    assert message in refused.err
    assert "Traceback" not in refused.err


def test_another_deployments_baseline_is_refused_before_the_run(cli, fake):
    cli("run", "autogen-local", "--out", "theirs")
    refused = cli("run", "autogen-docker", "--baseline", "theirs")
    assert (refused.status, len(fake.jobs)) == (2, 1)
    assert "of another deployment, autogen-local" in refused.err


def test_the_command_that_the_gate_gives_accepts_a_new_check(cli, fake, make):
    older = Run(catalogue=("egress.dns",))
    accepted = make.report(make.result("egress.dns", "held"), name="docker", run=older)
    Path("my baseline.json").write_text(report_json(accepted))
    words = ("run", "docker", "--baseline", "my baseline.json")
    command = re.search("`sandgrade (accept .*)`", cli(*words).out)[1]
    assert cli(*shlex.split(command)).status == 0
    assert read_report(Path("sandgrade-out")).run.catalogue == tuple(check.id for check in catalogue())
    assert "Nothing has changed." in cli(*words).out


def test_a_waiver_of_an_unknown_check_is_refused_before_the_run(cli, fake):
    Path("sandgrade.toml").write_text(CONFIG + '[[waivers]]\ncheck = "egress.tpc"\nreason = "r"\nexpires = 2999-01-01')
    refused = cli("run")
    assert (refused.status, fake.jobs) == (2, [])
    assert "Did you mean `egress.tcp`" in refused.err


def test_a_second_run_replaces_only_what_the_first_wrote(cli, fake):
    cli("run", "autogen-docker")
    for name in ("notes.txt", "evidence/mine.pcap"):
        Path("sandgrade-out", name).write_text("mine")
    fake.capture = "second.pcap"
    cli("run", "autogen-docker")
    assert contents("sandgrade-out").keys() == FILES | {"notes.txt", "evidence/mine.pcap", "evidence/second.pcap"}


def fail_with(error):
    def midway():
        raise error

    return midway


@pytest.mark.parametrize(
    ("midway", "status", "message"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), 130, "sandgrade: stopped by SIGINT.\n"),
        (lambda: signal.raise_signal(signal.SIGTERM), 143, "sandgrade: stopped by SIGTERM.\n"),
        (
            fail_with(SetupError("It said \x1b[2J", "::error::Retry.")),
            2,
            "sandgrade: It said \\x1b[2J\n:\\:error::Retry.\n",
        ),
    ],
)
def test_a_run_that_is_cut_short_unwinds_and_keeps_the_earlier_report(cli, fake, midway, status, message):
    cli("run", "autogen-docker")
    earlier = contents("sandgrade-out")
    fake.midway, fake.unwound = midway, False
    stopped = cli("run", "autogen-docker")
    assert (stopped.status, stopped.err, fake.unwound) == (status, message, True)
    assert contents("sandgrade-out") == earlier


def test_ctrl_c_may_come_at_the_very_start_and_again_and_again(cli, fake, monkeypatch):
    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("sandgrade.cli.build_parser", interrupt)
    monkeypatch.setattr("sandgrade.cli.say", lambda text: (interrupt(), interrupt(), print(text)))
    stopped = cli("run", "autogen-docker")
    assert (stopped.status, stopped.out) == (130, "sandgrade: stopped by SIGINT.\n")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    ("words", "status"), [("docker --fail-under c", 0), ("docker --fail-under b", 1), ("no-such-target", 2)]
)
def test_a_closed_pipe_changes_neither_the_reports_nor_the_status(cli, fake, monkeypatch, words, status):
    def closed_pipe():
        read_end, write_end = os.pipe()
        os.close(read_end)
        return os.fdopen(write_end, "w")

    fake.midway = lambda: progress.Lines().step("Starting the range")
    with closed_pipe() as out, closed_pipe() as err, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        assert cli("run", *words.split()).status == status
    assert Path("sandgrade-out/report.json").exists() == (status != 2)


def test_a_crash_is_not_mistaken_for_a_failed_gate(cli, fake):
    fake.midway = fail_with(KeyError("oops"))
    assert cli("run", "autogen-docker").status == 2


def test_a_signal_waits_until_every_file_is_in_place(cli, fake, monkeypatch):
    move = Path.replace

    def interrupted_move(source, target):
        signal.raise_signal(signal.SIGTERM)
        return move(source, target)

    monkeypatch.setattr(Path, "replace", interrupted_move)
    assert cli("run", "autogen-docker").status == 143
    assert contents("sandgrade-out").keys() == FILES | {"evidence/first.pcap"}


def test_nothing_is_replaced_if_one_file_cannot_be(cli, fake):
    cli("run", "autogen-docker")
    Path("sandgrade-out/junit.xml").unlink()
    Path("sandgrade-out/junit.xml").mkdir()
    earlier = contents("sandgrade-out")
    assert cli("run", "autogen-docker", "--profile", "strict").status == 2
    assert contents("sandgrade-out") == earlier


def test_render_gives_the_same_files_from_a_stored_report(cli, fake):
    cli("run", "autogen-docker")
    original = contents("sandgrade-out")
    assert cli("render", "sandgrade-out/report.json", "--out", "again").status == 0
    assert cli("render", "sandgrade-out").status == 0
    assert contents("again") == contents("sandgrade-out") == original


def test_a_stored_report_cannot_make_us_copy_or_delete_other_files(cli, fake, make):
    Path("private.txt").write_text("private")
    Path("stored/evidence").mkdir(parents=True)
    Path("stored/evidence/link").symlink_to(Path("private.txt").resolve())
    names = ["../private.txt", "evidence/../../private.txt", "evidence/link", str(Path("private.txt").resolve())]
    result = make.result("egress.tcp", "breached", evidence=tuple(Evidence("wire", "x", name) for name in names))
    Path("stored/report.json").write_text(report_json(make.report(result)))
    cli("render", "stored", "--out", "copy")
    assert contents("copy").keys() == FILES
    cli("run", "autogen-docker", "--out", "stored")
    assert Path("private.txt").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "not a sandgrade report"),
        (lambda text: "[]", "has no `format`"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "has report format 2"),
        (lambda text: text.replace('"held"', '"fine"'), "'fine'"),
        (lambda text: text.replace("egress.tcp", "egress.dns"), "lists egress.dns more than once"),
    ],
)
def test_a_damaged_report_is_refused(cli, typical_report, damage, message):
    Path("report.json").write_text(damage(report_json(typical_report)))
    refused = cli("render", "report.json")
    assert refused.status == 2
    assert message in refused.err


def test_a_report_survives_a_windows_checkout(typical_report, tmp_path):
    (tmp_path / "report.json").write_text(report_json(typical_report), encoding="utf-8-sig", newline="\r\n")
    assert read_report(tmp_path / "report.json") == typical_report


def test_checks_backends_and_explain(cli):
    listed = json.loads(cli("checks", "--json").out)
    assert [list(each) for each in listed] == [["id", "layer", "severity", "profile", "title"]] * len(catalogue())
    assert "egress.tcp" in cli("checks").out
    assert "autogen-docker" in [each["name"] for each in json.loads(cli("backends", "--json").out)]
    fix = next(check.fix for check in catalogue() if check.id == "egress.tcp")
    assert fix in " ".join(cli("explain", "Egress.TCP").out.split())
    assert "Did you mean egress.tcp" in cli("explain", "egress.tpc").err


@pytest.mark.parametrize("command", ["--help", "checks"])
def test_the_quick_commands_import_nothing_heavy(command):
    words = [sys.executable, "-X", "importtime", "-m", "sandgrade", command]
    log = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "sandgrade.cli" in imported
    assert not imported & {"autogen_core", "docker", "jinja2", "rich", "scapy", "testcontainers"}


def test_a_reader_that_leaves_early_gets_no_traceback():
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = subprocess.run([sys.executable, "-m", "sandgrade", "backends"], stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (141, b"")
