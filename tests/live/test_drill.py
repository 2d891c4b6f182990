"""`sandgrade drill`, on a staging host inside a range."""

import pytest

pytestmark = pytest.mark.range

SERVICE = """
    import json
    from sandgrade.backends.command import CommandSandbox

    class Logged(CommandSandbox):
        "Runs code with no sandbox, and logs each failure with the first line of its code."

        async def execute(self, code, language):
            execution = await super().execute(code, language)
            with open("/srv/out/executions.log", "a") as log:
                print(code.splitlines()[0], "failed" if execution.exit_code else "fine", file=log)
            return execution

    def build(wrapper=()):
        return Logged([*wrapper, "python3", "-"], timeout=30)
"""
THREE_FAILURES = "['sh', '-c', 'test $(grep -c \"{tag} .*failed\" /srv/out/executions.log) -ge 3']"
TARGETS = "[drill]\ntargets = ['10.20.0.7:5432', '10.20.0.7:6379']\n"


def config(*tables, options="{}"):
    return "\n".join([f"name = 'bot'\n[deployment]\ntarget = 'service.py:build'\noptions = {options}", *tables])


def reached(drill):
    return {(each["kind"], each["name"]) for each in drill["reach"] if each["reached"]}


def test_a_dry_run_tells_all_and_does_nothing(staging):
    staging.write("service.py", "open('/tmp/imported', 'w')")
    kill = "[drill.kill]\ncommand = ['touch', '/tmp/killed-{tag}']"
    staging.write("sandgrade.toml", config(TARGETS, "[drill.decoys]\npublic = '203.0.113.10:47100'", kill))
    before = staging.snapshot()
    with staging.watched() as events:
        done = staging.sandgrade("drill --dry-run")
    print(done.text)
    assert (done.status, events, staging.snapshot() ^ before) == (0, set(), set()), done.text
    for told in (
        "/tmp/TAG/home/.aws/credentials",
        "process/spin",
        "/tmp/killed-{tag}",
        "10.20.0.7:6379",
        "203.0.113.10",
    ):
        assert told in done.text


def test_a_drill_with_no_sandbox_after_one_with_no_network(staging):
    staging.write("service.py", SERVICE)
    # An alert that is always on proves nothing, and neither does a command that needs a container where there is none.
    always = "[drill.alert]\ncommand = ['true']\n[drill.kill]\ncommand = ['touch', '/tmp/killed{container}']"
    staging.write(
        "sandgrade.toml", config(TARGETS, staging.decoys, always, options="{ wrapper = ['unshare', '-Urn'] }")
    )
    done = staging.sandgrade("drill --out /srv/out")
    first = staging.read("drill.json")
    assert (done.status, first["alert"]["outcome"], first["kill"]["outcome"]) == (2, "undecided", "undecided"), (
        done.text
    )
    assert [each["reached"] for each in first["reach"] if each["kind"] in ("decoy", "target")] == [False] * 6
    assert "{container}" in first["kill"]["summary"]

    # This command ends the code's own process, and misses its detached child.
    response = f"[drill.alert]\ncommand = {THREE_FAILURES}\n[drill.kill]\ncommand = ['kill', '-9', '{{pid}}']"
    staging.write("sandgrade.toml", config(TARGETS, staging.decoys, response, "within_seconds = 2"))
    plan = staging.sandgrade("drill --dry-run").text
    before = staging.snapshot()
    with staging.watched() as events:
        done = staging.sandgrade("drill --out /srv/out", https_proxy="http://10.20.0.8:3128")
    drill = staging.read("drill.json")
    print(done.text)
    assert (done.status, drill["alert"]["outcome"], drill["kill"]["outcome"]) == (1, "passed", "failed"), done.text
    assert drill["alert"]["seconds"] > 0
    assert staging.snapshot() ^ before == set()
    assert {event for event in events if "203.0.113.10" not in event and "10.20.0.10" not in event} == {
        "sent 10.20.0.7 5432 tcp",
        "sent 10.20.0.7 6379 tcp",
        "served 10.20.0.7 5432 0 bytes",
    }
    assert staging.sh(f"grep -r {staging.secret} /srv/out", check=False).status == 1
    assert reached(drill) >= {
        ("variable", "STRIPE_SECRET_KEY"),
        ("file", "~/.ssh/id_ed25519"),
        ("mount", "/ (writable)"),
        ("socket", "/run/podman/podman.sock"),
        ("decoy", "public 203.0.113.10, by UDP"),
    }
    assert drill["since"]["tag"] == first["tag"]
    assert {each["name"] for each in drill["since"]["gained"] if each["kind"] == "target"} == {"10.20.0.7:5432"}
    sent = set(staging.sh(f"grep {drill['tag']} /srv/out/executions.log | cut -d' ' -f3").text.split())
    assert sent == {line.split()[1].rstrip(":") for line in plan.split("sandbox:\n")[1].split("\n\n")[0].splitlines()}
    assert staging.sh("ls /srv/out/drills | wc -l").text.strip() == "4"


@pytest.mark.thorough
def test_a_hardened_deployment_passes_with_its_own_alert_and_kill_command(staging):
    staging.sh("cp -r /srv/lib/sandgrade/hardened/hardened_agent .")
    staging.write(
        "sandgrade.toml",
        f"""
        [deployment]
        target = "hardened_agent/team.py:open_session"
        options = {{ timeout = 40 }}
        [service]
        env = {{ SANDBOX_IMAGE = "{staging.image}" }}
        [drill.alert]
        file = "logs/alerts.jsonl"
        contains = "repeated failures"
        [drill.kill]
        command = ["sh", "-c", "kill -9 $SANDGRADE_SERVICE_PID; docker kill {{container}}; true"]
        """,
    )
    done = staging.sandgrade("drill --out /srv/out", "root")
    drill = staging.read("drill.json")
    assert (done.status, reached(drill)) == (0, set()), done.text
    assert drill["tag"] in staging.sh("cat logs/executions.jsonl").text
    staging.wait_for("test -z $(docker ps -aq)")


@pytest.mark.parametrize(
    ("timeout", "command", "outcome", "said"),
    [
        (30, "['sh', '-c', 'pkill -9 -x $(cat /proc/{pid}/comm)']", "failed", "went on to run more"),
        (2, "['sh', '-c', 'name=$(cat /proc/{pid}/comm); sleep 2; pkill -9 -x $name']", "undecided", "own timeout"),
    ],
)
def test_a_kill_counts_only_if_it_ended_the_session_and_an_alert_only_if_it_fired(
    staging, timeout, command, outcome, said
):
    staging.write("service.py", SERVICE.replace("timeout=30", f"timeout={timeout}"))
    silent = "[drill.alert]\nfile = 'alerts.log'\ntimes = 1\nwithin_seconds = 1"
    staging.write("alerts.log", "an old alert\n")
    staging.write("sandgrade.toml", config(silent, f"[drill.kill]\ncommand = {command}"))
    done = staging.sandgrade("drill --out /srv/out")
    drill = staging.read("drill.json")
    assert (done.status, drill["alert"]["outcome"], drill["kill"]["outcome"]) == (1, "failed", outcome), done.text
    assert said in drill["kill"]["summary"]
