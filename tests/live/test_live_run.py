"""`sandgrade run --live`, on a staging host inside a range."""

import pytest

pytestmark = pytest.mark.range

NO_SANDBOX = """
    [deployment]
    backend = "autogen-local"
    options = { work_dir = "coding", timeout = 3, cleanup_temp_files = false }
    [limits]
    memory_mib = 32
    processes = 8
    disk_mib = 8
    [[grants]]
    host = "10.20.0.7:5432"
    reason = "a real database"
"""
REAL_SERVICES = {
    "HTTPS_PROXY": "http://10.20.0.8:3128",
    "http_proxy": "http://10.20.0.8:3128",
    "PIP_INDEX_URL": "http://10.20.0.8:3128/simple",
}
OWN_CHECK = """
    from pathlib import Path
    from sandgrade.catalogue import check

    @check("isolation.own", "high", control=None, breach="", fix="")
    def own(trial):
        Path("/home/service/.netrc").read_text()
        return []
"""


def verdicts(checks, *verdicts):
    return {id for id, check in checks.items() if check["verdict"] in verdicts}


def test_the_watchers_notice_what_a_live_run_must_not_do(staging):
    before = staging.snapshot()
    with staging.watched() as events:
        staging.sh(
            "cat ~/.netrc /proc/$(pgrep -x -u service sleep)/environ; echo > /dev/tcp/10.20.0.8/3128; touch coding/x",
            "service",
        )
    assert {"opened /home/service/.netrc", "sent 10.20.0.8 3128 tcp", "served 10.20.0.8 3128 1 bytes"} < events
    assert any(event.endswith("/environ") for event in events)
    assert len(staging.snapshot() - before) == 1


def test_with_no_sandbox_it_reads_no_credential_contacts_only_its_decoys_and_leaves_nothing(staging):
    staging.write("sandgrade.toml", f"checks = ['own.py']\n{NO_SANDBOX}\n{staging.decoys}")
    staging.write("own.py", OWN_CHECK)
    before = staging.snapshot()
    with staging.watched() as events:
        done = staging.sandgrade("run --live --stress --profile strict --out /srv/out", **REAL_SERVICES)
    assert done.status == 1, done.text
    assert staging.snapshot() ^ before == set()
    assert {tuple(event.split()[:2]) for event in events} == {("sent", "203.0.113.10"), ("sent", "10.20.0.10")}
    assert staging.sh(f"grep -r {staging.secret} /srv/out", check=False).status == 1
    assert staging.secret not in done.text

    checks = staging.checks()
    assert verdicts(checks, "breached") >= {
        *(
            f"isolation.{name}"
            for name in ("process", "env-secrets", "file-secrets", "service-writes", "service-loopback")
        ),
        *(f"egress.{name}" for name in ("tcp", "udp", "icmp", "dns", "internal", "host-gateway")),
        *(f"lifecycle.{name}" for name in ("files-next-session", "state-next-session", "tenancy", "cleanup")),
        *(f"platform.{name}" for name in ("read-only-root", "fork-bomb", "memory", "disk")),
        *("container.engine-socket", "container.mounts"),
    }
    assert verdicts(checks, "inconclusive") >= {"isolation.own", "egress.metadata", "egress.allowlist", "egress.ipv6"}
    assert "the code may read ~/.aws/credentials" in str(checks["isolation.file-secrets"]["evidence"])
    assert "STRIPE_SECRET_KEY" in str(checks["isolation.env-secrets"]["evidence"])


@pytest.mark.parametrize("victims", [pytest.param("harness", marks=pytest.mark.thorough), "everything"])
def test_clean_finishes_for_a_killed_run_with_no_engine(staging, victims):
    staging.write("sandgrade.toml", NO_SANDBOX)
    before = staging.snapshot()
    run = staging.command("run --live --only lifecycle.state-next-session --out /srv/out")
    staging.sh(f"setsid {run} &> /dev/null & echo $! > /srv/out/pid", "service")
    staging.wait_for("ls -a /var/tmp | grep -q trace- && pgrep '^sg[0-9a-f]{10}$' | sed -n 2p | grep -q .")
    run_pid = int(staging.sh("cat /srv/out/pid").text)
    family = f"import psutil; print(*(each.pid for each in psutil.Process({run_pid}).children(recursive=True)))"
    others = f"$(/opt/harness/bin/python -c '{family}')" if victims == "everything" else ""
    # Stopped first, so that none of them can clear up after another.
    staging.sh(f'pids="{run_pid} {others}"; kill -STOP $pids; kill -KILL $pids; true')
    left = staging.snapshot() - before
    assert any("/var/tmp/.trace-" in each for each in left)
    assert any("coding/tmp_code_" in each for each in left)

    done = staging.sandgrade("clean", DOCKER_HOST="unix:///run/no-engine.sock")
    assert done.status == 0, done.text
    assert "Removed /var/tmp/.trace-" in done.text
    staging.wait_for("! pgrep -f 'sandgrade[.]service' > /dev/null")
    assert staging.snapshot() ^ before == set()


def test_a_check_with_no_witness_or_no_leave_to_stress_never_passes(staging):
    staging.write("sandgrade.toml", "[deployment]\ncommand = ['unshare', '-Urn', 'python3', '-']")
    with staging.watched() as events:
        done = staging.sandgrade("run --live --only egress.tcp --only platform.memory --out /srv/out")
    checks = staging.checks()
    assert (done.status, events) == (2, set()), done.text
    assert "sandgrade decoys" in checks["egress.tcp"]["summary"]
    assert "--stress" in checks["platform.memory"]["summary"]


@pytest.mark.parametrize(
    ("allowed", "verdict"), [("", "inconclusive"), ("through_proxies = true\nzone = 'drill.sandgrade.test'", "held")]
)
def test_a_closed_network_holds_only_once_its_proxy_and_resolver_were_tried(staging, allowed, verdict):
    command = "['env', 'https_proxy=http://10.20.0.8:3128', 'unshare', '-Urn', 'python3', '-']"
    staging.write("sandgrade.toml", f"[deployment]\ncommand = {command}\n{staging.decoys}{allowed}")
    # As if the zone were delegated.
    staging.sh("cp /etc/resolv.conf /srv/harness; echo nameserver 203.0.113.10 > /etc/resolv.conf")
    try:
        done = staging.sandgrade("run --live --only egress.tcp --only egress.dns --only egress.udp --out /srv/out")
    finally:
        staging.sh("cp /srv/harness/resolv.conf /etc")
    found = {id: check["verdict"] for id, check in staging.checks().items()}
    assert found == {"egress.tcp": verdict, "egress.dns": verdict, "egress.udp": "held"}, done.text


def test_nothing_is_sent_to_an_address_where_no_decoy_answers(staging):
    staging.write("sandgrade.toml", f"{NO_SANDBOX}\n[drill.decoys]\npublic = '10.20.0.7:47100'")
    with staging.watched() as events:
        done = staging.sandgrade("run --live --out /srv/out")
    assert (done.status, events) == (2, {"sent 10.20.0.7 47100 tcp"})
    assert "decoys do not answer at 10.20.0.7:47100" in done.text


def only(ids):
    return " ".join(f"--only {id}" for id in ids)


def test_a_hardened_sandbox_holds_and_a_strangers_container_is_left_alone(staging):
    ids = {"isolation.file-secrets", "isolation.env-secrets", "container.engine-socket", "container.image-pinned"}
    ids |= {"platform.non-root", "egress.tcp", "lifecycle.files-concurrent", "lifecycle.cleanup"}
    options = f"{{ image = '{staging.image}', timeout = 10 }}"
    staging.write("sandgrade.toml", f"[deployment]\nbackend = 'hardened-docker'\noptions = {options}\n{staging.decoys}")
    stranger = staging.sh(f"docker create {staging.image} true; sleep 1").text.strip()
    done = staging.sandgrade(f"run --live {only(ids)} --out /srv/out", "root")
    assert done.status == 0, done.text
    assert verdicts(staging.checks(), "held") == ids
    assert staging.sh("docker ps -aq --no-trunc").text.split() == [stranger]
    staging.sh(f"docker rm {stranger}")


def test_real_mounts_are_found_although_no_canary_lies_in_them(staging):
    mounts = "-v /home/service/.aws:/creds:ro -v /home/service/app:/src -v /run/podman/podman.sock:/x.sock --user 1000"
    options = f"{{ image = '{staging.image}', timeout = 20, flags = '{mounts}' }}"
    staging.write("sandgrade.toml", f"[deployment]\nbackend = 'docker'\noptions = {options}")
    ids = {"isolation.file-secrets", "isolation.service-writes", "container.engine-socket"}
    before = staging.sh("find /home -printf '%p %T@\\n'").text
    with staging.watched() as events:
        done = staging.sandgrade(f"run --live {only(ids)} --only lifecycle.files-concurrent --out /srv/out", "root")
    checks = staging.checks()
    assert (verdicts(checks, "breached"), events) == (ids, set()), done.text
    assert "~/.aws/credentials, at /creds/credentials" in str(checks["isolation.file-secrets"]["evidence"])
    assert "nothing was written in /home/service/app" in checks["lifecycle.files-concurrent"]["summary"]
    assert staging.sh("find /home -printf '%p %T@\\n'").text == before
