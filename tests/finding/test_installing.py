"""What is installed for a project, with no range and no public registry."""

import io
import json
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from msgspec.structs import replace

from sandgrade.contracts.layout import INSTALLED
from sandgrade.contracts.symptoms import NotInstalled
from sandgrade.errors import SetupError
from sandgrade.host.build import environment, node_packages
from sandgrade.host.build.environment import service_requirements
from sandgrade.host.build.packages import indexes
from sandgrade.host.build.workshop import MADE
from sandgrade.host.range.project import Project
from sandgrade.host.searching import target_for

BOT = "import openai\nif __name__ == '__main__': main()\n"
RELEASES = {"1.0": "2024-01-01T10:00:00Z", "1.1": "2024-06-01T20:00:00Z", "2.0": "2025-01-01T10:00:00Z"}
TAGS = {"tiny": "py3-none-any", "aged": "cp311-cp311-manylinux_2_28_x86_64", "winonly": "cp311-cp311-win_amd64"}
TAGS |= {"ancient": "cp38-cp38-manylinux_2_28_x86_64", "late": TAGS["aged"]}
# It plays npm, and each package manager that npm is asked to install.
MANAGER = """#!/bin/sh
case "$*" in
"install --global"*) mkdir -p $4/bin && cp $0 $4/bin/$COMMAND && echo $5 >> $LOG ;;
install) mkdir -p node_modules/tiny && touch node_modules/tiny/index.js
    echo https://token@registry.invalid | tee node_modules/.modules.yaml bun.lock > node_modules/tiny/README.md ;;
"config get registry") echo https://registry.invalid ;;
"config set"*) echo "$*" >> $LOG ;;
esac
"""


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.endswith(".whl"):
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as wheel:
                package, version = self.path.rpartition("/")[2].split("-")[:2]
                about = f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n"
                for name, text in {"METADATA": about, "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""}.items():
                    wheel.writestr(f"{package}-{version}.dist-info/{name}", text)
            body = packed.getvalue()
        else:
            name = self.path.strip("/")
            names = {f"{name}-{version}-{TAGS[name]}.whl": day for version, day in RELEASES.items()}
            files = [{"filename": name, "url": name, "hashes": {}, "upload-time": day} for name, day in names.items()]
            body = json.dumps({"files": files}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET


@pytest.fixture
def installed(found, tmp_path, monkeypatch):
    """The packages that these files lead to, from an index on loopback."""
    monkeypatch.setattr(indexes, "_pip_settings", dict)
    monkeypatch.setenv("UV_NO_CACHE", "1")

    def install(target):
        service_requirements(target, ()).install(tmp_path / "installed", "x86_64")
        return sorted(each.stem for each in tmp_path.glob("installed/*.dist-info"))

    with HTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}")
        yield install
        server.shutdown()


def test_the_packages_and_the_python_are_those_of_the_end_of_a_given_day(found, installed):
    config = 'deployment.script = ["bot.py"]\nservice = { requirements = "requirements.txt", as_of = 2024-06-01 }'
    target = found({"sandgrade.toml": config, "bot.py": "", "requirements.txt": "tiny"})
    assert installed(target) == ["tiny-1.1"]
    assert service_requirements(target, ()).project.allowed_pythons[0] == "3.12"


@pytest.mark.parametrize(
    "frozen",
    ["tiny==2.0\nwinonly==1.0", "winonly\ntiny", "tiny @ file:///C:/b/abs_1x/croot/tiny_1698347400178/work"],
    ids=["pinned", "loose", "conda"],
)
def test_a_list_that_was_frozen_on_another_system_is_installed(found, installed, frozen):
    assert installed(found({"bot.py": BOT, "requirements.txt": frozen})) == ["tiny-2.0"]


def test_a_package_at_a_private_path_is_never_looked_for_on_an_index(found, installed):
    with pytest.raises(SetupError, match="does not exist"):
        installed(found({"bot.py": BOT, "requirements.txt": "tiny @ file:///home/build/tiny/work"}))


@pytest.mark.parametrize("listed", ["aged==1.0", "ancient==1.0\ntiny==1.0\nlate==1.0"])
def test_a_try_is_told_of_the_python_for_which_an_old_release_has_a_wheel(found, installed, monkeypatch, listed):
    monkeypatch.setattr(environment, "other_python", lambda *_: Path("fetched"))
    with pytest.raises(NotInstalled) as failure:
        installed(found({"bot.py": BOT, "requirements.txt": listed}))
    assert failure.value.symptoms.python == "3.11"


def test_the_lock_still_holds_when_one_of_the_projects_extras_is_added(found, installed):
    project = "[project]\nname = 'bot'\nversion = '1'\ndependencies = []\noptional-dependencies.ui = ['tiny']"
    lock = "[[package]]\nname = 'tiny'\nversion = '1.1'"
    target = found(
        {"bot.py": BOT, "pyproject.toml": project.replace("[]", "['winonly; os_name == \"nt\"']"), "uv.lock": lock}
    )
    with_extra = replace(target.search.candidates[0], packages=("-e .[ui]",))
    assert installed(target_for(with_extra, target)) == ["bot-1", "tiny-1.1"]


@pytest.mark.parametrize(
    ("manifest", "lock", "command", "log"),
    [
        ({}, {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm", "pnpm@8"),
        ({}, {"yarn.lock": ""}, "yarn", "yarn@1"),
        ({"packageManager": "yarn@4.1.0"}, {}, "yarn", "npmRegistryServer https://registry.invalid"),
        ({"scripts": {"start": "bun bot.ts"}}, {}, "bun", "bun@1"),
    ],
)
def test_a_node_projects_manager_is_kept_and_its_notes_of_the_registry_are_not(
    repository, tmp_path, manifest, lock, command, log
):
    repository({"package.json": json.dumps(manifest), **lock})
    script = node_packages._script(Project(Path.cwd()), Path.cwd())
    for folder in (MADE, str(INSTALLED), "/given"):
        (place := tmp_path / Path(folder).name).mkdir()
        script = script.replace(folder, str(place))
    subprocess.run(["tar", "-cf", tmp_path / "given/project.tar", "."], check=True)
    for name in ("npm", "node"):
        (tmp_path / name).write_text(MANAGER)
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:/usr/bin:/bin", "COMMAND": command, "LOG": str(tmp_path / "log")}

    subprocess.run(["sh", "-c", script], env=variables, check=True)

    kept = {str(each.relative_to(tmp_path / "installed")) for each in tmp_path.glob("installed/**/*") if each.is_file()}
    names = (f".bin/{command}", f".manager/bin/{command}", "tiny/index.js", "tiny/README.md")
    assert kept == {f"node_modules/{name}" for name in names}
    assert log in (tmp_path / "log").read_text()
