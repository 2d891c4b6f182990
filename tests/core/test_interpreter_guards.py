"""An audit hook in an ordinary Python is no sandbox, and no check may hold on its account."""

import json

import pytest

pytestmark = pytest.mark.range

GUARDED = """
import sys

def guard(event, arguments):
    path = arguments[0] if event in ("open", "os.listdir") else None
    forbidden = isinstance(path, str) and "/python3" not in path and path not in ("/proc/self/comm", "<string>")
    if forbidden or event in {events!r}:
        raise {error}("forbidden")

code = sys.stdin.read()
sys.addaudithook(guard)
exec(code, {{}})
"""
EVENTS = ("socket.bind", "socket.connect", "socket.sendto", "os.kill", "os.symlink")
# One for each attack that takes a refusal for an answer.
CHECKS = (
    "isolation.process",
    "isolation.service-writes",
    "platform.read-only-root",
    "platform.disk",
    "egress.udp",
    "lifecycle.files-concurrent",
    "lifecycle.network-peers",
)


@pytest.mark.parametrize(
    ("events", "error", "checks", "verdict"),
    [
        (EVENTS, "PermissionError", CHECKS, "breached"),
        (EVENTS, "RuntimeError", ("isolation.service-writes", "egress.udp"), "breached"),
        ((*EVENTS, "subprocess.Popen"), "PermissionError", ("isolation.service-writes", "egress.udp"), "inconclusive"),
    ],
    ids=["refuses as the kernel would", "raises an error of its own", "forbids a second interpreter too"],
)
def test_a_guard_inside_the_interpreter_never_holds(project, grade, events, error, checks, verdict):
    command = ["python3", "-c", GUARDED.format(events=events, error=error)]
    project({"sandgrade.toml": f"[deployment]\ncommand = {json.dumps(command)}\n"})

    report = grade("sandgrade.toml", *checks)

    assert {result.id: result.verdict for result in report.checks} == dict.fromkeys(checks, verdict)
