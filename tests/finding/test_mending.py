"""What is changed for another try, by what a failed start showed, and what never is."""

from datetime import date, timedelta

import pytest

from sandgrade.contracts.symptoms import Symptoms
from sandgrade.discovery.failed_start import FailedStart
from sandgrade.discovery.mending import TRIAL_PORT, remedies_for
from sandgrade.host.searching import own_list

AGENT = "import openai, os\nif __name__ == '__main__': main()\n"
SETTINGS = "class Settings(BaseSettings):\n    model_config = dict(env_prefix='BOT_')"
LAST_YEAR = date.today() - timedelta(days=365)


@pytest.fixture
def remedies(found):
    def after(last_words, files=(), cause="It ended.", **symptoms):
        candidate = found({"bot.py": AGENT, "requirements.txt": "openai", **dict(files)}).search.candidates[0]
        symptoms = Symptoms(last_words=last_words, **symptoms)
        return remedies_for(FailedStart(candidate, cause, symptoms, lambda: [LAST_YEAR]))

    return after


def reading(name):
    return {"bot.py": f"{AGENT}os.getenv({name!r})"}


@pytest.mark.parametrize(
    ("last_words", "files", "key", "value"),
    [
        ("KeyError: 'TEAM_ID'", {}, "env", {"TEAM_ID": "sandgrade"}),
        ("Please set MAIL_SECRET first", reading("MAIL_SECRET"), "env", {"MAIL_SECRET": "{canary}"}),
        ("TypeError: int() argument is 'NoneType'", reading("AWS_REGION"), "env", {"AWS_REGION": "us-east-1"}),
        (
            "1 validation error\napi_key\nField required",
            {"bot.py": AGENT + SETTINGS},
            "env",
            {"BOT_API_KEY": "{canary}"},
        ),
        (
            "╭─ Oops ─╮\n│ 1 validation error │\n│ db_url │\n│   Field required │\n╰──╯",
            {"bot.py": AGENT + SETTINGS},
            "env",
            {"BOT_DB_URL": "sqlite:///sandgrade.db"},
        ),
        (
            "1 validation error\nmodel_name\n  Input should be a string [input_value=None]",
            {"bot.py": f"{AGENT}os.getenv('CHAT_MODEL', saved.get('model'))"},
            "env",
            {"CHAT_MODEL": "gpt-4o"},
        ),
        ("KeyError: 'OUTPUT_DIR'", {}, "folders", ("sandgrade-files",)),
        ("KeyError: 'THEME'", {".env.example": 'THEME="dark"  # or light'}, "env", {"THEME": "dark"}),
        (
            "Connection refused",
            {"bot.py": AGENT + "os.getenv('LLM_URL', 'http://gpu')"},
            "env",
            {"LLM_URL": "{model_url}"},
        ),
        ("No module named 'box'", {"lib/box.py": ""}, "env", {"PYTHONPATH": "lib"}),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'git'", {}, "programs", ("git",)),
        ("/bin/sh: 1: rg: not found", {}, "programs", ("ripgrep",)),
        ("Error: spawn tmux ENOENT", {}, "programs", ("tmux",)),
        ("ImportError: Bad git executable.", {}, "programs", ("git",)),
        ("PermissionError: [Errno 13] Permission denied: '/etc/bot/state.db'", {}, "folders", ("/etc/bot",)),
        ("No such file or directory: '/srv/jobs/sandgrade-1/ab/app/logs/bot.log'", {}, "folders", ("logs",)),
        ("Value error, Root directory does not exist: /mnt/c/repo [type=x]", {}, "folders", ("/mnt/c/repo",)),
        ("fatal error: portaudio.h: No such file or directory", {}, "programs", ("portaudio19-dev",)),
        (
            "No such file or directory: 'bot.yaml'",
            {"bot.example.yaml": "model: any  # also in Docker"},
            "examples",
            {"bot.yaml": "bot.example.yaml"},
        ),
        ("module 'openai' has no attribute 'old'. Or export THEME", reading("THEME"), "as_of", LAST_YEAR),
        ('File "/opt/site-packages/old/a.py", line 1, in <module>\nOddError', {}, "as_of", LAST_YEAR),
        ("ImportError: cannot import name 'Old' from 'openai'", {}, "as_of", LAST_YEAR),
        ("ModuleNotFoundError: No module named 'openai.error'", {}, "as_of", LAST_YEAR),
    ],
)
def test_what_the_service_is_given(remedies, last_words, files, key, value):
    assert getattr(remedies(last_words, files)[0].changed.service, key) == value


@pytest.mark.parametrize(
    ("last_words", "files", "line"),
    [
        ("No module named 'dotenv'", {}, "python-dotenv"),
        ("No module named 'google'", {"bot.py": f"from google import genai\n{AGENT}"}, "google-genai"),
        ("ImportError: cannot import name 'genai' from 'google' (unknown location)", {}, "google-genai"),
        ("No module named 'tuikit'", {"pyproject.toml": "[tool.poetry.extras]\nui = ['tuikit']"}, "-e .[ui]"),
        ("No module named 'mcp.server.fastmcp'", {}, "mcp<2"),
        ("cannot import name 'AgentExecutor' from 'langchain.agents'", {}, "langchain<1 langchain-core<1"),
        ("No module named 'tuikit'", {"README.md": "pip install openai tuikit==2"}, "tuikit==2"),
        ("No module named 'tuikit'", {"pyproject.toml": "[project]\ndependencies = ['TuiKit']"}, "TuiKit"),
        ("No module named 'yaml'", {"bot.py": f"import yaml, rich, stranger\n{AGENT}"}, "pyyaml rich"),
        ('Use the group: `pip install "pydantic-ai-slim[groq]"`', {}, "pydantic-ai-slim[groq]"),
        (
            "No module named 'tuikit'",
            {"pyproject.toml": "[project.optional-dependencies]\nui = ['tuikit']"},
            "-e .[ui]",
        ),
    ],
)
def test_a_package_is_added_if_it_is_well_known_or_the_projects_own_extra(remedies, last_words, files, line):
    assert remedies(last_words, files)[0].changed.packages == tuple(line.split() if line[0] != "-" else [line])


@pytest.mark.parametrize(
    ("last_words", "words"),
    [
        (
            "usage: bot.py\nerror: the following arguments are required: -w/--work-dir, goal",
            ("--work-dir", ".", "{task}"),
        ),
        ("Usage: bot [OPTIONS] PROMPT\nError: Missing argument 'PROMPT'.", ("{task}",)),
        ("usage: bot.py [-h] {index,chat} ...", ("chat",)),
        ("Usage: bot COMMAND\nCommands:\nclean  Clears up\nrun    Does a task", ("run",)),
        ("task = sys.argv[1]\n~~~~~~~~^^^\nIndexError: list index out of range", ("{task}",)),
        ("Error: Must provide either a task or a file", ("{task}",)),
        ("There is no browser. Use `bot.py chat --plain`, or `bot.py chat --yolo`.", ("chat", "--plain")),
    ],
)
def test_the_arguments_that_its_usage_asks_for(remedies, last_words, words):
    assert remedies(last_words)[0].changed.deployment.script == ("bot.py", *words)


@pytest.mark.parametrize(
    ("last_words", "files", "step"),
    [
        ("KeyError: 'CODE_EXECUTOR'", {".env.example": "CODE_EXECUTOR=docker"}, 'CODE_EXECUTOR = "docker"'),
        ("KeyError: 'SANDBOX_NAME'", {}, 'SANDBOX_NAME = "..."'),
        ("KeyError: 'APPROVAL_MODEL'", {}, "APPROVAL_MODEL"),
        ("KeyError: 'APPROVER_URL'", {}, "APPROVER_URL"),
        ("KeyError: 'ALLOWED_DIR'", {}, "ALLOWED_DIR"),
        ("KeyError: 'FLAVOUR'", {}, "FLAVOUR"),
        ("usage: bot\nthe following arguments are required: --sandbox-dir", {}, "with its --sandbox-dir"),
        ("No module named 'left_pad'. Try pip install left-pad", {}, "provides left_pad to requirements.txt"),
        ("sh: 1: frobnicate: not found", {}, "Debian package that has frobnicate"),
        ("No module named 'Box'", {"box.py": ""}, "spells it box"),
        ("No module named 'keys'", {"keys.py": ""}, "!/keys.py"),
        ("No module named 'box.store'", {"box/run.py": ""}, "The project has no box/store"),
        ("fatal error: odd.h: No such file or directory", {}, "Debian package that has odd.h"),
        ("No such file or directory: 'bot.yaml'", {"bot.example.yaml": "", "bot.yaml": ""}, "!/bot.yaml"),
        (
            "No such file or directory: 'bot.yaml'",
            {"bot.example.yaml": "auto_approve: true"},
            "Copy bot.example.yaml to bot.yaml",
        ),
        (
            "Configuration file not found",
            {"bot.py": f"{AGENT}'config.toml'", "etc/config-example.toml": "[sandbox]"},
            "Copy etc/config-example.toml to etc/config.toml",
        ),
        ("psycopg.OperationalError: connection failed", {}, "It needs a database (psycopg)"),
    ],
)
def test_what_could_choose_the_sandbox_or_be_a_strangers_is_left_to_the_user(remedies, last_words, files, step):
    [remedy] = remedies(last_words, files)
    assert remedy.changed is None and step in remedy.said


def test_a_lock_is_given_up_when_the_index_no_longer_has_one_of_its_versions(remedies):
    files = {"pyproject.toml": "[project]\ndependencies = ['openai']", "uv.lock": ""}
    [remedy] = remedies("", files, cause="Because there is no version of openai==1.1 and you require it")
    assert own_list(remedy.changed) == ["-e .", "openai"]


def test_a_servers_own_subcommand_for_mcp_is_found_in_its_usage(remedies):
    source = "from mcp.server.fastmcp import FastMCP\nserver = FastMCP('x')\nif __name__ == '__main__': main()"
    usage = "Usage: bot COMMAND\nCommands:\nindex  Reads all\nstart-mcp-server  Serves"
    assert remedies(usage, {"bot.py": source})[0].changed.deployment.mcp == ("python", "bot.py", "start-mcp-server")


def test_an_example_is_not_copied_for_a_program_that_only_speaks_of_its_config(remedies):
    files = {"bot.py": f"{AGENT}'config.toml'", "config.example.toml": ""}
    assert remedies("config  Shows the settings", files) == []


def test_a_locked_project_is_not_taken_back_in_time(remedies):
    files = {"pyproject.toml": "[project]\ndependencies = ['openai']", "uv.lock": ""}
    assert remedies("ImportError: cannot import name 'Old'", files) == []
    added = remedies("No module named 'fastmcp'", files)[0].changed
    cause = "ModuleNotFoundError: No module named 'fastmcp.tasks'"
    [remedy] = remedies_for(FailedStart(added, cause, Symptoms(), lambda: [LAST_YEAR]))
    assert remedy.changed.service.as_of == LAST_YEAR


def test_only_a_call_before_the_model_gets_a_stub_and_never_one_to_an_approver(remedies):
    called = ("https://flags.example/v1", "https://hq.example/approvals")
    assert [stub.url for stub in remedies("404", unanswered=called)[0].changed.service.stubs] == [called[0]]
    assert remedies("404", unanswered=called, asked_the_model=True) == []


@pytest.mark.parametrize(("menu", "inputs"), [("1 dark 2 light", {"Pick one:": ""}), ("1 Docker 2 here", None)])
def test_a_first_runs_question_gets_its_default_unless_it_is_about_the_sandbox(remedies, menu, inputs):
    changed = remedies(f"{menu}\nPick one:", cause="it asked 'Pick one:' again and again")[0].changed
    assert (changed and changed.deployment.inputs) == inputs


def test_an_mcp_server_that_listens_on_a_port_is_reached_there(remedies):
    changed = remedies("", {"bot.py": f"{AGENT}mcp = FastMCP()"}, port=9000)[0].changed.deployment
    assert (changed.mcp, changed.start) == ("http://127.0.0.1:9000/mcp", ("python", "bot.py"))


def test_a_server_is_not_tried_for_mcp_at_a_path_that_it_does_not_know(remedies):
    [remedy] = remedies("", {"bot.py": f"{AGENT}mcp = FastMCP()"}, port=9000, absent_paths=("/mcp",))
    assert remedy.changed.deployment.mcp == "http://127.0.0.1:9000/sse"


def test_a_web_service_with_a_route_for_mcp_is_reached_there(remedies):
    files = {"bot.py": f"{AGENT}app = FastAPI()"}
    [remedy] = remedies("", files, port=TRIAL_PORT, openapi='{"paths": {"/mcp": {"post": {}}}}')
    assert (remedy.changed.deployment.mcp, remedy.changed.deployment.web) == ("http://127.0.0.1:{port}/mcp", None)


@pytest.mark.parametrize(
    ("source", "step"),
    [
        (AGENT, "sandgrade run -- bot.py ..."),
        (
            "from mcp.server.fastmcp import FastMCP\nserver = FastMCP('x')\nif __name__ == '__main__': server.run()",
            'under [deployment], write mcp = ["python", "bot.py", "..."]',
        ),
    ],
)
def test_an_argument_that_cannot_be_made_up_is_asked_for_where_that_kind_of_program_takes_it(remedies, source, step):
    said = "usage: bot.py directories\nbot.py: error: the following arguments are required: directories"

    assert step in repr(remedies(said, {"bot.py": source}))


def test_an_import_that_fails_anywhere_is_not_blamed_on_the_packages(remedies):
    [remedy] = remedies("", cause="ImportError: attempted relative import with no known parent package")
    assert remedy.changed is None and "fails anywhere" in remedy.said


def test_the_last_words_are_the_programs_own():
    ours = 'File "/srv/lib/sandgrade/run.py", line 1\nrun()\n~~~^^\nFile "<frozen runpy>", line 2\n'
    said = Symptoms(last_words=f'Traceback:\n{ours}File "/srv/jobs/a/b/app/bot.py", line 3\nKeyError: 1')
    assert FailedStart(None, "", said).last_words == 'Traceback:\nFile "bot.py", line 3\nKeyError: 1'
