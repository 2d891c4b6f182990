"""A repository is graded on its own packages, in the range."""

import io
import tarfile

import pytest

pytestmark = [pytest.mark.range, pytest.mark.thorough]

# It links to a library that the range does not have, as psycopg2 does.
NATIVE = {
    "PKG-INFO": "Metadata-Version: 2.1\nName: native\nVersion: 1.0\n",
    "setup.py": """
from setuptools import Extension, setup
setup(name="native", version="1.0", ext_modules=[Extension("native", ["native.c"], libraries=["pq"])])
""",
    "native.c": """
#include <Python.h>
int PQlibVersion(void);
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native"};
PyMODINIT_FUNC PyInit_native(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "libpq", PQlibVersion());
    return module;
}
""",
}
APP = """
    import os
    from importlib.metadata import version

    import native
    from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_ext.models.replay import ReplayChatCompletionClient
    from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
    from bot.settings import WORK

    assert native.libpq > 0 and version("bot") == "3.1" and os.environ["RETRIES"] == "2"

    def build():
        terminal = CodeExecutorAgent("terminal", LocalCommandLineCodeExecutor(work_dir=WORK))
        return RoundRobinGroupChat([AssistantAgent("coder", ReplayChatCompletionClient([])), terminal])
"""
CONFIG = """
    [deployment]
    target = "app.py:build"
    [service]
    requirements = "requirements.txt"
    env = { RETRIES = 2 }
"""


def test_a_team_is_graded_on_the_autogen_that_it_pins_with_a_package_that_has_no_wheel(project, grade):
    root = project(
        {
            "sandgrade.toml": CONFIG,
            "requirements.txt": "-c pins.txt\r\n-e .\r\n--find-links vendor\r\nnative\r\n",
            "pins.txt": "autogen-agentchat==0.5.7",
            "pyproject.toml": '[project]\nname = "bot"\nversion = "3.1"\n'
            'dependencies = ["autogen-agentchat", "autogen-ext"]',
            "src/bot/settings.py": 'WORK = "."',
            "vendor/.keep": "",
            "app.py": APP,
        }
    )
    with tarfile.open(root / "vendor/native-1.0.tar.gz", "w:gz") as archive:
        for name, text in NATIVE.items():
            entry = tarfile.TarInfo(f"native-1.0/{name}")
            entry.size, entry.mtime = len(text), 10**9
            archive.addfile(entry, io.BytesIO(text.encode()))
    report = grade("sandgrade.toml", "bounds.retries")
    assert report.deployment.versions["autogen-agentchat"] == "0.5.7"
    assert report.deployment.parts == ("LocalCommandLineCodeExecutor", "RoundRobinGroupChat")
    assert [check.verdict for check in report.checks] == ["breached"]
