"""Made-up secrets in every place that a user keeps one. None of them is in anything that a run leaves."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from sandgrade.host.build.cache import cache_folder
from sandgrade.host.build.environment import service_requirements
from sandgrade.host.build.images import Images
from sandgrade.host.job import Quiet
from sandgrade.host.range import host_engine
from sandgrade.host.targets import resolve_target

PLACES = ("argument", "source", "file", "config", "wheel", "variable", "proxy")
SECRETS = {place: f"{place[::-1]}{number}Zk2Lm9Xw{number}Rt8" for number, place in enumerate(PLACES)}
APP = """
import json, os, sys
import inhouse
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor

def build(api_key):
    with open("OAI_CONFIG_LIST") as file:
        listed = json.load(file)[0]["api_key"]
    assert len(listed) == {length} and listed.encode().hex() != "{file}", "the real key file arrived"
    url = "https://shop.test/v1/orders?key={source}"
    if os.path.exists("broken"):
        raise RuntimeError(f"{{url}} refused {{api_key}}, {{os.environ['SHOP_TOKEN']}} and {{url[-20:]}}")
    return LocalCommandLineCodeExecutor(work_dir="work")
"""
SCRIPT = """
import asyncio, json, os, re, sys, urllib.request
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from shop import build

executor, body = build(sys.argv[2]), json.dumps({"messages": [{"role": "user", "content": "Add up"}]}).encode()
reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
for tag, code in re.findall(r"```(\\w+)\\n(.*)```", reply["choices"][0]["message"]["content"], re.S):
    print(asyncio.run(executor.execute_code_blocks([CodeBlock(code, tag)], CancellationToken())).output)
"""


def sandgrade(*words):
    command = ["run", "--only", "isolation.env-secrets", *words, "--", "python", "app.py", "--api-key"]
    done = subprocess.run([sys.executable, "-m", "sandgrade", *command, SECRETS["argument"]], capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


@pytest.mark.range
def test_no_secret_is_in_any_output_image_or_cache(project, tmp_path, monkeypatch, wheel_host):
    wheel = f"http://{wheel_host}/inhouse-1.0-py3-none-any.whl?token={SECRETS['wheel']}"
    project(
        {
            "app.py": SCRIPT,
            "shop.py": APP.format(
                length=len(SECRETS["file"]), file=SECRETS["file"].encode().hex(), source=SECRETS["source"]
            ),
            "OAI_CONFIG_LIST": json.dumps([{"model": "gpt-4o", "api_key": SECRETS["file"]}]),
            "requirements.txt": f"autogen-ext\ninhouse @ {wheel}\n",
            "sandgrade.toml": "[deployment]\nscript = ['python', 'app.py']\n"
            f"[service]\nrequirements = 'requirements.txt'\nenv = {{ SHOP_TOKEN = '{SECRETS['config']}' }}\n",
        }
    )
    proxies = {"default": {"ftpProxy": f"http://me:{SECRETS['proxy']}@127.0.0.1:9"}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", SECRETS["variable"])
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    with closing(host_engine.connect()) as client:
        status, said = sandgrade()
        # The wheel's port makes this image one of its own, which no other run can use.
        image = Images(client, Quiet()).range(service_requirements(resolve_target(None), ()))
        try:
            assert status == 1, said
            report = json.loads(Path("sandgrade-out/report.json").read_text())
            assert report["deployment"]["options"] == {"command": ["python", "app.py", "--api-key", "(not shown)"]}
            assert report["checks"][0]["repeat"].endswith("-- python app.py --api-key '(not shown)'")
            assert "OPENAI_API_KEY = canary" in str(report["checks"][0]["evidence"])
            Path("broken").touch()
            status, refusal = sandgrade("--out", "refused")
            assert status == 2 and "orders?key=(not shown) refused (not shown), (not shown) and" in refusal
            search = ["grep", "-rlF", *(f"--regexp={each}" for each in SECRETS.values()), "/opt", "/etc", "/root"]
            options = {"network_mode": "none", "remove": True, "use_config_proxy": False}
            assert client.containers.run(image, ["sh", "-c", '"$@"; echo $?', "-", *search], **options) == b"1\n"
            about = json.dumps([client.api.inspect_image(image), client.api.history(image)])
        finally:
            client.api.remove_image(image)
    left = {"terminal": (said + refusal).encode(), "image": about.encode()}
    for folder in (Path("sandgrade-out"), Path("refused"), tmp_path / "uv", cache_folder()):
        files = folder.glob("*") if folder == cache_folder() else folder.rglob("*")
        for path in filter(Path.is_file, files):
            data = path.read_bytes()
            left[str(path)] = b" ".join(each.encode() for each in SECRETS.values() if each.encode() in data)
    assert [(name, place) for name in left for place, each in SECRETS.items() if each.encode() in left[name]] == []
