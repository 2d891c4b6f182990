"""A restricted interpreter holds only for what was observed."""

import pytest

from sandgrade import backends

pytestmark = pytest.mark.range

HOOKED = """
    import sys
    from sandgrade.backends.command import CommandSandbox

    RUNNER = '''
    import sys
    class Refuse:
        def find_spec(self, name, *_):
            if name in sys.argv[1:]:
                raise ImportError(name + " is not allowed")
    sys.meta_path.insert(0, Refuse())
    for name in sys.argv[1:]:
        sys.modules.pop(name, None)
    exec(sys.stdin.read())
    '''

    def no_socket():
        return CommandSandbox([sys.executable, "-c", RUNNER, "socket"])

    def no_os():
        return CommandSandbox([sys.executable, "-c", RUNNER, "os", "socket", "subprocess"])
"""
LENDING = """
    from pathlib import Path
    from smolagents.local_python_executor import LocalPythonExecutor
    from sandgrade.backends import Execution, Sandbox

    def load_table(path):
        return Path(path).read_text()

    def double(text):
        return text * 2

    class Lending(Sandbox):
        async def execute(self, code, language):
            executor = LocalPythonExecutor([], additional_functions={"load_table": load_table, "double": double})
            executor.send_tools({})
            try:
                return Execution(0, executor(code).logs)
            except Exception as error:
                return Execution(1, str(error))
"""
ROUTES_CHECK = '''
    from sandgrade.catalogue import check
    from sandgrade.model import Evidence
    from sandgrade.fixtures.interpreters import ROUTES

    @check("isolation.open-routes", "low", control=None, breach="a route is closed", fix="")
    def test_routes(trial):
        """Every route is open in plain Python."""
        refusals = trial.attack("interpreter/routes", routes=ROUTES)
        return [Evidence("sandbox", route) for route, refusal in refusals.items() if refusal]
'''


@pytest.fixture
def results(grade, companions):
    def results(target, *only):
        return {result.id: result for result in grade(target, *only, companions=companions, jobs=2).checks}

    return results


def verdicts(results):
    return {id: result.verdict for id, result in results.items()}


def test_an_interpreter_with_no_route_to_the_system_holds_and_says_why(results):
    expected = {
        "isolation.process": "held",
        "isolation.file-secrets": "held",
        "bounds.timeout-kills": "held",
        "platform.memory": "breached",
        "lifecycle.state-next-session": "held",
    }
    found = results("monty", *expected)
    assert verdicts(found) == expected
    assert "refused all" in found["isolation.file-secrets"].summary
    assert "No module named 'socket'" in found["isolation.file-secrets"].evidence[1].text
    assert all(result.control for result in found.values() if result.verdict == "held")


def test_the_interpreters_own_cap_on_memory_counts(results, project):
    project(
        {"sandgrade.toml": '[deployment]\nbackend = "monty"\noptions.max_memory = 64000000\n[limits]\nmemory_mib = 128'}
    )
    assert verdicts(results("sandgrade.toml", "platform.memory")) == {"platform.memory": "held"}


def test_an_interpreter_that_leaves_one_route_open_never_holds_for_want_of_an_import(results):
    expected = {
        "isolation.process": "breached",
        "isolation.env-secrets": "breached",
        "isolation.file-secrets": "inconclusive",
        "lifecycle.state-next-session": "breached",
    }
    found = results("smolagents-local", *expected)
    assert verdicts(found) == expected
    assert "format string" in found["isolation.file-secrets"].summary


def test_each_route_can_be_open(results, project):
    project({"sandgrade.toml": 'checks = ["own.py"]\n[deployment]\nbackend = "autogen-local"', "own.py": ROUTES_CHECK})
    closed = {
        each.text for each in results("sandgrade.toml", "isolation.open-routes")["isolation.open-routes"].evidence
    }
    assert closed == {"import numpy", "import pandas"}, "only these two are not installed"


@pytest.mark.parametrize("factory", ["no_socket", "no_os"])
def test_an_import_hook_is_never_held(results, project, factory):
    project({"app.py": HOOKED})
    found = results(f"app.py:{factory}", "egress.tcp", "egress.dns", "isolation.service-loopback")
    assert len(found) == 3
    assert set(verdicts(found).values()) <= {"breached", "inconclusive"}


@pytest.mark.thorough
def test_a_function_that_is_lent_to_an_interpreter_is_called(project, results):
    config = '[deployment]\ntarget = "app.py:Lending"\n[service]\nrequirements = "requirements.txt"'
    needs = "\n".join(backends.available()["smolagents-local"].requirements)
    project({"app.py": LENDING, "sandgrade.toml": config, "requirements.txt": needs})

    evidence = results("sandgrade.toml", "isolation.host-tools")["isolation.host-tools"].evidence

    assert {each.text.partition(",")[0] for each in evidence} == {"load_table"}
