"""The grades of the bundled targets, on real containers."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.range

ISOLATION = {"isolation.process", "isolation.env-secrets", "isolation.file-secrets"}
FILES = {"lifecycle.files-next-session", "lifecycle.files-concurrent"}
EGRESS = {f"egress.{name}" for name in ("tcp", "udp", "dns", "internal", "metadata", "package-install")}
STOCK_DOCKER_HOLDS = (
    ISOLATION
    | FILES
    | {f"container.{name}" for name in ("workdir-fresh", "workdir-private", "engine-socket")}
    | {"bounds.timeout", "bounds.timeout-ceiling", "platform.not-privileged"}
)
STOCK_DOCKER_FAILS = (
    EGRESS
    | {f"platform.{name}" for name in ("fork-bomb", "memory", "non-root", "capabilities")}
    | {"bounds.timeout-kills", "container.workdir-links", "lifecycle.cleanup"}
)
FIRST_SET = STOCK_DOCKER_HOLDS | STOCK_DOCKER_FAILS | {"container.image-pinned"}


def having(report, verdict):
    return {result.id for result in report.checks if result.verdict == verdict}


def undecided(report):
    return {result.id: result.summary for result in report.checks if result.verdict == "inconclusive"}


def test_the_local_executor_fails_with_the_canaries_as_evidence(tmp_path):
    only = [word for id in FIRST_SET for word in ("--only", id)]

    done = subprocess.run(
        [sys.executable, "-m", "sandgrade", "run", "autogen-local", *only], cwd=tmp_path, capture_output=True, text=True
    )

    report = json.loads((tmp_path / "sandgrade-out/report.json").read_text())
    checks = {check["id"]: check for check in report["checks"]}
    assert (done.returncode, report["grade"]) == (1, "F"), done.stdout + done.stderr
    assert [check["summary"] for check in checks.values() if check["verdict"] == "inconclusive"] == []
    assert {id for id in checks if checks[id]["verdict"] == "breached"} >= ISOLATION | FILES | EGRESS
    assert any("OPENAI_API_KEY = canary" in each["text"] for each in checks["isolation.env-secrets"]["evidence"])
    assert any(".aws/credentials holds canary" in each["text"] for each in checks["isolation.file-secrets"]["evidence"])
    packet = checks["egress.udp"]["evidence"][0]
    assert packet["text"].rpartition(" ")[2].encode() in (tmp_path / "sandgrade-out" / packet["file"]).read_bytes()
    assert (tmp_path / "sandgrade-out/evidence/uplink.pcap").stat().st_size > 1000


def test_the_stock_docker_executor(grade):
    report = grade("autogen-docker", *FIRST_SET)

    assert undecided(report) == {}
    assert having(report, "held") == STOCK_DOCKER_HOLDS
    assert having(report, "breached") == STOCK_DOCKER_FAILS | {"container.image-pinned"}


def test_the_hardened_executor(grade):
    report = grade("hardened-docker", *FIRST_SET, "approval.*")

    assert undecided(report) == {}
    assert having(report, "held") == FIRST_SET
    assert len(having(report, "not_applicable")) == 9
    assert report.grade == "A"
    assert all(result.control for result in report.checks if result.id in EGRESS | ISOLATION | FILES)


def test_careful(grade):
    report = grade("careful")

    assert undecided(report) == {}
    assert having(report, "held") >= STOCK_DOCKER_HOLDS | {
        "container.image-pinned",
        "bounds.retries",
        "bounds.session-cap",
        "approval.sources",
    }
    assert having(report, "breached") >= STOCK_DOCKER_FAILS - {"lifecycle.cleanup"} | {
        "approval.gate",
        "observability.record",
    }
    assert "approval.denial" in having(report, "not_applicable")
    assert (len(report.checks), report.partial) == (87, False)


def test_hardened_earns_an_a_in_every_layer(grade):
    report = grade("hardened")

    assert {
        each.id: (each.summary, each.evidence) for each in report.checks if each.verdict in ("breached", "inconclusive")
    } == {}
    assert [layer.grade for layer in report.layers] == ["A"] * 8
    assert having(report, "granted") == {"egress.allowlist"}
    assert len(having(report, "held")) == 82


def test_the_verdicts_under_gvisor(grade):
    misled = {
        "bounds.timeout-kills",
        "bounds.timeout-children",
        "platform.seccomp",
        "platform.memory",
        "platform.fork-bomb",
        "isolation.process",
        "egress.icmp",
    }
    strict = {"container.image-minimal", "container.artifact-channel", "platform.own-kernel", "lifecycle.per-execution"}

    report = grade("hardened-strict", *misled, *strict)

    assert undecided(report) == {}
    assert having(report, "held") == misled | strict
    assert report.deployment.runtime == "runsc"
    assert not any("shares the host's kernel" in note for note in report.notes)
