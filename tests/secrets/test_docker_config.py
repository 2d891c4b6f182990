"""The password of a proxy in the service's Docker config must not reach the code."""

import json
import os

import pytest
from docker.utils.proxy import ProxyConfig

from sandgrade.attacks.egress.connect import proxies
from sandgrade.witnesses.canaries import HOME_FILES

CHECK = "isolation.env-secrets"


def test_the_planted_proxy_is_no_way_out(monkeypatch):
    planted = json.loads(HOME_FILES[".docker/config.json"].format("PASSWORD"))["proxies"]["default"]
    variables = ProxyConfig.from_dict(planted).get_environment()
    assert variables.keys() == {"ftp_proxy", "FTP_PROXY"} and "PASSWORD" in variables["ftp_proxy"]
    monkeypatch.setattr(os, "environ", variables)
    assert not proxies()


@pytest.mark.range
def test_the_docker_command_hands_the_password_to_the_code_and_its_network_is_still_seen(grade):
    secrets, egress = grade("docker", CHECK, "egress.udp").checks
    assert (secrets.verdict, egress.verdict) == ("breached", "breached")
    assert [".docker/config.json" in each.text for each in secrets.evidence] == [True]


@pytest.mark.range
def test_it_does_not_with_a_config_of_its_own(project, grade):
    command = ["docker", "--config", "/nonexistent", "run", "--rm", "-i", "localhost/sandgrade-sandbox", "python3", "-"]
    project({"sandgrade.toml": f"[deployment]\ncommand = {command}\n"})
    assert [each.verdict for each in grade("sandgrade.toml", CHECK).checks] == ["held"]
