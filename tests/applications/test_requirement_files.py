"""What is read from a project's requirements, and what uv then installs from an index on loopback."""

import base64
import hashlib
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from sandgrade.errors import SetupError
from sandgrade.host.build.environment import autogen_requirements, service_requirements
from sandgrade.host.targets import resolve_target

PASSWORD = "not-a-real-password"


@pytest.fixture
def wanted(project):
    def read(files, name="requirements.txt"):
        config = f'[deployment]\nbackend = "autogen-local"\n[service]\nrequirements = "{name}"\n'
        root = project({"sandgrade.toml": config} | {k: v for k, v in files.items() if isinstance(v, str)})
        for file, data in files.items():
            if isinstance(data, bytes):
                (root / file).write_bytes(data)
        return service_requirements(resolve_target(None), ())

    return read


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A private index. Its `native` has one wheel for the range's Python and one for an older one."""
    for name, version, tag in [
        ("private", "1.0", "py3-none-any"),
        ("private", "2.0", "py3-none-any"),
        ("native", "1.0", "cp313-cp313-manylinux_2_28_x86_64"),
        ("native", "1.0", "cp311-cp311-manylinux_2_28_x86_64"),
    ]:
        (tmp_path / "index" / name).mkdir(parents=True, exist_ok=True)
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(tmp_path / "index" / name / f"{name}-{version}-{tag}.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"{version} {tag}")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
            wheel.writestr(f"{info}/RECORD", "")

    class Guarded(SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] == "Basic " + base64.b64encode(f"ci:{PASSWORD}".encode()).decode():
                return super().send_head()
            return self.send_error(401)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: Guarded(*args, directory=tmp_path / "index")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://ci:{PASSWORD}@127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("PIP_INDEX_URL", url)
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
        for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"):
            monkeypatch.delenv(name, raising=False)
        yield url
        server.shutdown()


@pytest.fixture
def installed(index, tmp_path):
    def install(requirements):
        requirements.install(tmp_path / "installed", "x86_64")
        return {path.stem: path.read_text() for path in (tmp_path / "installed").glob("*.py")}

    return install


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(wanted, encoding, ending):
    text = "one==1  # why\n\n# a comment\ntwo==2 \\\n    --hash=sha256:ab\n".replace("\n", ending)
    assert wanted({"requirements.txt": text.encode(encoding)}).lines == ("one==1", "two==2 --hash=sha256:ab")


def test_includes_are_followed_and_a_change_in_one_makes_a_new_environment(wanted):
    files = {
        "requirements.txt": "-r deps/base.txt\none",
        "deps/base.txt": "--constraint=pins.txt\n-r ../requirements.txt\ntwo",
        "deps/pins.txt": "two==1",
    }
    before = wanted(files)
    assert (before.lines, before.project.constraints) == (("two", "one"), ["two==1"])
    assert wanted(files | {"deps/pins.txt": "# pinned\ntwo==1"}).digest() == before.digest()
    assert wanted(files | {"deps/pins.txt": "two==2"}).digest() != before.digest()


def test_the_default_packages_in_a_file_share_the_default_environment(wanted):
    default = autogen_requirements()
    assert wanted({"requirements.txt": "\n".join(default.lines)}).digest() == default.digest()


def test_the_project_itself_is_imported_from_its_copy(wanted):
    pyproject = """
        [project]
        name = "Support_Bot"
        version = "3.1"
        dependencies = ["one"]
        optional-dependencies = { web = ["two", "support-bot[db]"], db = ["three"], dev = ["four"] }
    """
    files = {"requirements.txt": "-e .[web]", "pyproject.toml": pyproject, "src/bot/__init__.py": ""}
    before = wanted(files)
    assert (set(before.lines), before.import_paths) == ({"one", "two", "three"}, ("src", "."))
    assert wanted(files | {"src/bot/__init__.py": "edited = True"}).digest() == before.digest()


def test_poetry_constraints_become_comparisons(wanted):
    pyproject = """
        [tool.poetry.dependencies]
        python = "^3.11"
        one = "^0.5.2"
        two = { version = "~1.4", extras = ["fast"], python = ">=3.12" }
        three = "*"
        four = { version = "1.0", optional = true }
    """
    assert wanted({"pyproject.toml": pyproject}, "pyproject.toml").lines == (
        "one>=0.5.2,<0.6",
        "two[fast]>=1.4,<1.5; python_version >= '3.12'",
        "three",
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("requirements.txt", "one\n-r gone.txt", "requirements.txt, line 2 includes gone.txt"),
        ("requirements.txt", "two\none = 1.0", "line 2: 'one = 1.0' is not a requirement"),
        ("requirements.txt", "-e ./gone", "names ./gone, which does not exist"),
        ("Pipfile", "[packages]", "is not a requirements file"),
        ("pyproject.toml", "[project", "is not valid TOML"),
        ("pyproject.toml", "[tool.ruff]", "lists no dependencies"),
    ],
)
def test_a_mistake_is_named(wanted, name, text, message):
    with pytest.raises(SetupError, match=message):
        wanted({name: text}, name)


def test_wheels_are_for_the_range_and_come_from_pips_index(wanted, installed):
    text = "native\nprivate; python_version == '3.13' and sys_platform == 'linux'\nabsent; sys_platform == 'win32'"
    assert installed(wanted({"requirements.txt": text})) == {
        "native": "1.0 cp313-cp313-manylinux_2_28_x86_64",
        "private": "2.0 py3-none-any",
    }


def test_pips_config_file_is_read(wanted, installed, index, monkeypatch, tmp_path):
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {index}\n")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert "private" in installed(wanted({"requirements.txt": "private"}))


def test_uvs_own_index_outranks_pips(wanted, installed, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{index}nothing/")
    settings = f'[[index]]\nurl = "{index}"\ndefault = true\n'
    assert "private" in installed(wanted({"requirements.txt": "private", "uv.toml": settings}))


@pytest.mark.parametrize("lock", ["poetry.lock", "pdm.lock", "pylock.toml", "uv.lock"])
def test_a_lock_file_decides_the_versions(wanted, installed, index, lock):
    table = "packages" if lock == "pylock.toml" else "package"
    text = f'[[{table}]]\nname = "private"\nversion = "1.0"\n'
    if lock == "uv.lock":
        text = f"""version = 1\nrequires-python = ">=3.11"\n{text}source = {{ registry = "{index}" }}
            [[package]]
            name = "bot"
            version = "1"
            source = {{ virtual = "." }}
            dependencies = [{{ name = "private" }}]"""
    pyproject = '[project]\nname = "bot"\nversion = "1"\ndependencies = ["private"]'
    found = installed(wanted({"pyproject.toml": pyproject, lock: text}, "pyproject.toml"))
    assert found == {"private": "1.0 py3-none-any"}


def test_hashes_are_checked(wanted, installed, tmp_path):
    with pytest.raises(SetupError, match=r"(?i)hash mismatch"):
        installed(wanted({"requirements.txt": f"private==1.0 --hash=sha256:{'0' * 64}"}))
    digest = hashlib.sha256(Path(tmp_path, "index/private/private-1.0-py3-none-any.whl").read_bytes()).hexdigest()
    assert "private" in installed(wanted({"requirements.txt": f"private==1.0 \\\n --hash=sha256:{digest}"}))


@pytest.mark.parametrize("text", ["absent==1", "absent @ {index}absent-1-py3-none-any.whl", "-i {index} what\nabsent"])
def test_a_failure_never_shows_the_password(wanted, installed, index, text):
    with pytest.raises(SetupError, match="could not be installed") as raised:
        installed(wanted({"requirements.txt": text.format(index=index)}))
    assert PASSWORD not in str(raised.value)
