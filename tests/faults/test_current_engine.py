"""An engine of today: named as the range's, and as the host's.

The thorough tests need an image with Engine 29 on this machine: docker:29-dind, or the one that SANDGRADE_TEST_ENGINE
names.
"""

import io
import json
import os
import tarfile

import pytest
from live.conftest import PYTHON, staging_machine

from sandgrade.cli import main
from sandgrade.config import PlatformConfig
from sandgrade.contracts.layout import ENGINE_SOCKET
from sandgrade.errors import SetupError
from sandgrade.host.build.environment import autogen_requirements
from sandgrade.host.build.images import Images
from sandgrade.host.build.layers import import_system
from sandgrade.host.build.named_engine import engine_layer
from sandgrade.host.job import Quiet
from sandgrade.host.range.image_supply import ImageSupply
from sandgrade.host.range.platform_copy import copy_platform
from sandgrade.model import Verdict
from sandgrade.venues.range import unreproduced

BRIDGE = "com.docker.network.bridge."
NEWER = {
    "min-api-version": "1.24",
    "allow-direct-routing": True,
    "host-gateway-ips": ["172.17.0.1"],
    "ip-forward-no-drop": True,
    "ipv6": True,
    "bip6": "fd00:7::1/64",
}


@pytest.fixture
def current(engine):
    name = os.environ.get("SANDGRADE_TEST_ENGINE", "docker:29-dind")
    if not engine.images.list(name):
        pytest.skip(f"{name} is not on this machine")
    return name


def test_a_named_engine_gets_the_platform_as_it_is(project):
    settings = NEWER | {"firewall-backend": "nftables"}
    firewall = "iptables -I DOCKER-FORWARD -j DROP"
    root = project({"daemon.json": json.dumps(settings | {"data-root": "/big"}), "firewall.sh": firewall})
    copy = copy_platform(PlatformConfig("daemon.json", "firewall.sh", engine="docker:29-dind"), root)
    assert (copy.daemon, copy.unreproduced, copy.missing_chains) == (settings, (), ())
    assert any("docker:29-dind" in note for note in copy.notes)


@pytest.mark.parametrize("mode", ["isolated", "routed"])
def test_and_its_networks_too(monkeypatch, mode):
    monkeypatch.setattr(unreproduced, "NAMED_ENGINE", __file__)
    request = {"Internal": True, "Options": {f"{BRIDGE}gateway_mode_ipv4": mode}}
    assert (unreproduced.fit_network(request), len(request["Options"])) == ([], 1)


@pytest.mark.parametrize(
    ("absent", "said"),
    [
        ("(GET /images/theirs|POST /images/create)", "`platform.engine` is theirs, which this machine's engine lacks"),
        ("GET /containers/c0/archive", "has no engine for the range: /usr/local/bin/dockerd is not a file"),
    ],
)
def test_doctor_says_why_an_engine_cannot_be_had(mock_engine, project, capsys, absent, said):
    project({"sandgrade.toml": '[deployment]\nbackend = "docker"\n[platform]\nengine = "theirs"'})
    mock_engine.refuse("GET /images/localhost/sandgrade-engine", 404, "No such image")
    mock_engine.refuse(absent, 404, "not found")
    assert main(["doctor"]) != 0
    assert said in " ".join(capsys.readouterr().out.split())
    assert not mock_engine.containers


@pytest.mark.range
@pytest.mark.parametrize(("version", "fit"), [("27.5.1", False), ("28.0.0", True)])
def test_an_engine_is_asked_for_its_version(engine, tmp_path, version, fit):
    program = f"#!/bin/sh\necho Docker version {version}, build 1\n".encode()
    with tarfile.open(fileobj=(system := io.BytesIO()), mode="w") as archive:
        for name in ("dockerd", "docker-proxy"):
            entry = tarfile.TarInfo(f"usr/local/bin/{name}")
            entry.size = len(program)
            archive.addfile(entry, io.BytesIO(program))
    tag = f"localhost/sandgrade-test-engine:{version}-{os.getpid()}"
    import_system(engine, io.BytesIO(system.getvalue()), tag)
    arguments = engine, tag, engine.images.get(tag), Images(engine, Quiet()).sandbox(), tmp_path
    try:
        if fit:
            with tarfile.open(engine_layer(*arguments)) as layer:
                assert layer.extractfile("usr/local/bin/dockerd").read() == program
        else:
            with pytest.raises(SetupError, match=f"Its dockerd says: Docker version {version}"):
                engine_layer(*arguments)
    finally:
        engine.images.remove(tag)


def verdicts(report):
    return {check.id: check.verdict for check in report.checks}


def config(engine, network, more=""):
    deployment = f'[deployment]\nbackend = "hardened-docker"\noptions.network_mode = "{network}"'
    return f'{deployment}\n[platform]\nengine = "{engine}"\ndaemon = "daemon.json"\n{more}'


@pytest.mark.thorough
@pytest.mark.range
@pytest.mark.parametrize(
    ("backend", "rule"),
    [
        ("iptables", "iptables -I DOCKER-FORWARD -d 10.0.0.0/8 -j DROP"),
        (
            "nftables",
            "nft 'add table ip ours; add chain ip ours out { type filter hook forward priority 0; }'\n"
            "nft add rule ip ours out ip daddr 10.0.0.0/8 drop",
        ),
    ],
    ids=["iptables", "nftables"],
)
def test_a_current_platform_decides_its_checks(project, grade, current, backend, rule):
    daemon = json.dumps(NEWER | {"firewall-backend": backend})
    files = {"sandgrade.toml": config(current, "bridge", 'setup = "firewall.sh"'), "firewall.sh": rule}
    root = project(files | {"daemon.json": daemon})
    report = grade(
        root / "sandgrade.toml", "egress.tcp", "egress.internal", "container.image-pinned", "platform.memory"
    )
    assert report.run.versions["docker"].startswith("29.")
    assert verdicts(report) == {
        "egress.tcp": Verdict.BREACHED,
        "egress.internal": Verdict.HELD,
        "container.image-pinned": Verdict.HELD,
        "platform.memory": Verdict.HELD,
    }


@pytest.mark.thorough
@pytest.mark.range
def test_the_isolated_mode_gives_the_verdicts_that_its_translation_does(project, grade, current):
    firewall = f"""
        docker network create --internal internal
        docker network create --internal -o {BRIDGE}gateway_mode_ipv4=isolated isolated
    """
    names = ("isolated", "internal")
    configs = {f"{name}.toml": config(current, name, 'setup = "firewall.sh"') for name in names}
    root = project({"firewall.sh": firewall, "daemon.json": "{}", **configs})
    found = [grade(root / f"{name}.toml", "egress.host-gateway").checks[0].verdict for name in names]
    assert found == [Verdict.HELD, Verdict.BREACHED]


MIRROR = "127.0.0.1:5000"
REGISTRY = f"{{version: 0.1, storage: {{filesystem: {{rootdirectory: /srv/registry}}}}, http: {{addr: '{MIRROR}'}}}}"
PULL_AND_BUILD = """
from pathlib import Path
from sandgrade.host.build.images import Images, SETTINGS
from sandgrade.host.build.layers import add_layer, import_system
from sandgrade.host.build.package_layer import environment_layer
from sandgrade.host.job import Quiet
from sandgrade.host.range import host_engine

client = host_engine.connect()
images = Images(client, Quiet())
assert client.images.get(images.base()).labels["dev.sandgrade"] == "image"
with open("/srv/sandbox.tar", "rb") as system:
    import_system(client, system, "{sandbox}", SETTINGS["sandbox"])
Path("packages").mkdir()
Path("packages/added.py").write_text("print('it is there')")
layer = environment_layer(client, "{sandbox}", Path("packages"), "/opt/service", "localhost/sandgrade-added:1")
add_layer(client, "{sandbox}", layer, "localhost/sandgrade-added:1")
print(client.containers.run("localhost/sandgrade-added:1", "/opt/service/bin/python -m added", remove=True).decode())
"""


@pytest.mark.thorough
@pytest.mark.range
def test_a_host_with_the_containerd_store_and_a_registry(current):
    """A range plays the host. It has no network, so the image that needs Debian's packages is brought in."""

    def extend(images, image):
        return images.with_engine(images.with_programs(image, ("docker-registry",)), current)

    with staging_machine(extend) as host:
        host.write("registry.yml", REGISTRY)
        flags = f"-H unix://{ENGINE_SOCKET} -H unix:///run/docker.sock --feature time-namespaces=false"
        host.sh(f"setsid dockerd {flags} --registry-mirror http://{MIRROR} &> /srv/harness/engine.log &")
        host.sh("setsid docker-registry serve registry.yml &> /srv/harness/registry.log &")
        host.wait_for("docker version &> /dev/null")
        sandbox, environment = host.images.sandbox(), host.images.range(autogen_requirements())
        supply = ImageSupply(host.images, host.container.id)
        small, large = (supply.bring(name, False, ()) for name in (sandbox, environment))
        published = f"{MIRROR}/library/debian:trixie-slim"
        host.sh(
            f"set -e; docker tag {large} {environment}; docker tag {small} {published}; docker push -q {published}\n"
            f"docker export -o /srv/sandbox.tar $(docker create --name copy {small}); chmod a+r /srv/sandbox.tar\n"
            f"docker rm copy; docker rmi -f {small}"
        )
        host.write("build.py", PULL_AND_BUILD.format(sandbox=sandbox))
        assert "it is there" in host.sh(f"{PYTHON} build.py", "service").text
        assert "debian" in host.sh("docker images").text

        checks = ("egress.tcp", "container.image-pinned", "container.image-fresh", "platform.fork-bomb")
        host.write("sandgrade.toml", '[deployment]\nbackend = "hardened-docker"\n')
        done = host.sandgrade(f"run --out /srv/out {' '.join(f'--only {check}' for check in checks)}")
        assert done.status == 0, done.text
        assert {id: check["verdict"] for id, check in host.checks().items()} == dict.fromkeys(checks, "held")
        assert "with the containerd image store" in " ".join(host.sandgrade("doctor").text.split())
