"""What is taken for a secret, and what is not. Every key here is made up."""

import json
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import trustme
from msgspec.structs import replace

from sandgrade.cli import main
from sandgrade.config import Config, DeploymentConfig, ServiceConfig
from sandgrade.host import output
from sandgrade.host.job import Job, Target
from sandgrade.host.keys import Keys, kept_off_the_terminal
from sandgrade.host.report_file import read_report
from sandgrade.host.reporting import without_secrets

KEY = "q7Zk2Lm9Xw4Rt8Vb3Nc6"
STORED = Path(__file__).parents[1] / "promises/stored"
PRIVATE = trustme.CA().private_key_pem.bytes().decode()


def keys_of(command=(), env=None):
    config = Config(deployment=DeploymentConfig(script=command or ("x",)), service=ServiceConfig(env=env or {}))
    return Keys.of(Job(target=Target(name="it", argument="", config=config, root=None, command=command)))


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("python app.py --api-key {} --verbose", "plainword"),
        ("python app.py --password={}", "hunter2"),
        ('["--token", "{}"]', KEY),
        ("GET https://api.test/v1?units=c&appid={} failed", KEY),
        ("https://api.test/?X-Amz-Signature={}&a=b", "0a1b2c3d4e5f"),
        ("git+https://{}@git.test/a.git", KEY),
        ("postgres://app:{}@db/app", "p@ss"),
        ("password: {}", "correct-horse-battery"),
        ('OpenAI(api_key="{}")', "abc-123-def"),
        (r"{{\"client_secret\": \"{}\"}}", "abc-123-def"),
        ("machine index.test login me password {}", KEY),
        ("Incorrect key provided: {}.", "sk-ant-api03-" + KEY),
        ("said {} and left", "ghp_" + "a1B2" * 9),
        ("said {} and left", "AKIA" + "Q7ZK" * 4),
        ("said {} and left", "glpat-" + KEY),
        ("said {} and left", "eyJhbGciOiJub25lIn0.eyJzdWIiOiJtYWRlLXVwIn0." + KEY),
        ("before {} after", PRIVATE.strip()),
        ('"{}"', json.dumps(PRIVATE.strip())[1:-1]),
        ("cut short: {}", PRIVATE[:120]),
    ],
    ids=lambda value: value[:12],
)
def test_a_secret_is_known_by_its_place_or_its_shape(text, key):
    hidden = Keys().hidden(text.format(key))
    assert hidden == text.format("(not shown)")
    assert Keys().hidden(hidden) == hidden


@pytest.mark.parametrize(
    "text",
    [
        "OPENAI_API_KEY = canary618ebdffd8b78626a86676, read from its own environment",
        "https://canary:canary618ebdffd8b78626a86676@git.sandgrade.test/?token=sg0a1b2c3d4e",
        f"python@sha256:{'0a1b' * 16} has the id {'0a1b' * 16}",
        "localhost/sandgrade-environment:cd4a58ddc93e ran as sandgrade-0a1b2c3d at 203.0.113.10",
        'api_key=os.environ["OPENAI_API_KEY"], token=settings.token, max_tokens=100000, key="run_python_v2"',
        "usage: app.py --api-key API_KEY\nerror: argument --api-key: expected one argument",
        "https://bot:${INDEX_TOKEN}@index.test/ ssh://git@git.test/ task-specific-tool-for-Python3",
        "cancellation_token: CancellationToken, credential=OAuth2Credentials(), ('A_TOKEN', 'python3.12')",
        "KeyError: 'model_2'. The password is wrong. token_file=/run/secrets/token1",
    ],
)
def test_evidence_and_prose_stay(text):
    assert Keys().hidden(text) == text


@pytest.mark.parametrize("name", ["report-0.2.0.json", "baseline-0.2.0.json", "compare.json", "drill.json"])
def test_a_real_record_with_no_secret_is_left_whole(name):
    stored = json.loads((STORED / name).read_text())
    assert Keys().hidden(stored) == stored


@pytest.mark.parametrize("given", [("--api-key", KEY), (f"--api-key={KEY}",), ("-k", KEY), (f"TOKEN={KEY}",)])
def test_a_key_in_the_command_of_a_local_run_is_hidden_where_it_stands_alone(given):
    assert keys_of(("python", "app.py", *given)).hidden(f"refused {KEY}") == "refused (not shown)"


def test_neither_a_placeholder_nor_what_this_machine_exports_blanks_out_words(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "container")
    monkeypatch.setenv("CI_TOKEN", f"isolation.{KEY}")
    text = "sandgrade run: the container has a placeholder, so isolation.process held"
    assert keys_of(env={"A_KEY": "placeholder", "B_PASSWORD": "sandgrade"}).hidden(text) == text


def test_whatever_a_command_prints_is_screened(monkeypatch, capsys):
    monkeypatch.setenv("INDEX_TOKEN", KEY)
    with kept_off_the_terminal(["--password", "open-sesame"]):
        keys_of(env={"SHOP_SECRET": "in-the-config"})
        print(f"{KEY}, \x1b[1mopen-sesame\x1b[0m, in-the-config")
    assert capsys.readouterr().out == "(not shown), \x1b[1m(not shown)\x1b[0m, (not shown)\n"


@pytest.mark.parametrize("command", ["run", "fix", "compare", "drill", "init", "doctor"])
def test_no_command_quotes_a_key_in_its_refusal(project, capsys, command):
    project({"a.txt": ""})
    with pytest.raises(SystemExit):
        main([command, f"--api-key={KEY}"])
    said = capsys.readouterr().err
    assert "--api-key=(not shown)" in said and KEY not in said


def test_the_library_is_not_imported_for_plain_text():
    code = "from sandgrade.cli import main; import sys; main(['backends']); sys.exit('detect_secrets' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, env={}).returncode == 0


def test_a_report_of_the_first_release_loses_its_keys_and_our_own_options(tmp_path, capsys):
    stored = read_report(STORED / "report.json")
    command = ["python", "app.py", "--api-key", KEY]
    options = {"command": command, "app": None, "inputs": {}, "certificate": {"chain": PRIVATE}}
    deployment = replace(stored.deployment, target=" ".join(command), options=options)
    old = replace(stored, deployment=deployment, notes=(f"refused {KEY}",))
    assert without_secrets(old).deployment.options == {"command": [*command[:3], "(not shown)"]}
    (tmp_path / "old.json").write_bytes(msgspec.json.encode(old))
    assert main(["render", str(tmp_path / "old.json"), "--out", str(tmp_path / "out")]) == 0
    written = [capsys.readouterr().out, *(path.read_text() for path in (tmp_path / "out").iterdir())]
    assert len(written) == 6 and not any(KEY in text or "PRIVATE KEY" in text for text in written)


def test_a_backends_defaults_in_such_a_report_are_not_taken_for_the_users():
    stored = read_report(STORED / "report.json")
    options = {"image": f"sha256:{'0' * 64}", "timeout": 99}
    old = replace(stored, deployment=replace(stored.deployment, target="autogen-docker", options=options))
    assert without_secrets(old).deployment.options == {"timeout": 99}


def test_what_is_added_to_a_report_after_the_run_is_screened_as_it_is_written(tmp_path):
    output.write_report(replace(read_report(STORED / "report.json"), notes=(PRIVATE,)), tmp_path, {})
    assert read_report(tmp_path / "report.json").notes == ("(not shown)\n",)
