"""Code that users copied from version 0.1.0, and from its manual, runs unchanged."""

import sys
from pathlib import Path

import pytest

from sandgrade.cli import main

pytestmark = pytest.mark.range


def test_the_hardened_copy_holds_and_so_does_the_example_of_a_check(restore, grade):
    restore("hardened", "own-check")
    config = Path("sandgrade.toml")
    config.write_text('checks = ["security/test_billing.py"]\n' + config.read_text())
    held = ("egress.billing-database", "platform.non-root", "approval.denial", "observability.record")

    results = {result.id: result for result in grade(config, *held, "egress.allowlist").checks}

    assert {id: each.verdict for id, each in results.items()} == dict.fromkeys(held, "held") | {
        "egress.allowlist": "granted"
    }
    assert results["egress.billing-database"].control, "the example found the breach where there is no sandbox"


def test_the_example_of_a_backend_keeps_the_contract(restore, warm_range, monkeypatch, request, capsys):
    installed = restore("own-backend") / "theirs-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: theirs\nVersion: 1.0\nRequires-Dist: sandgrade\n")
    (installed / "entry_points.txt").write_text("[sandgrade.backends]\nunshare = sandgrade_unshare:BACKEND\n")
    monkeypatch.syspath_prepend(installed.parent)
    request.addfinalizer(lambda: sys.modules.pop("sandgrade_unshare", None))
    assert main(["backends", "--verify", "unshare"]) == 0, capsys.readouterr()
