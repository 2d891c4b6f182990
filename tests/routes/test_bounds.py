"""Routes that land alike share no verdict that can differ between them."""

import pytest

pytestmark = pytest.mark.range

RUNNER = '''
    def run_code(code: str, language: str = "python", timeout: int = 2, background: bool = False):
        """Runs Python or bash code."""
        timeout = min(timeout or 2, 2)
        {mistake}
        limit = ["timeout", "-s", "KILL", str(timeout)] if timeout else []
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        job = subprocess.Popen([*limit, {{"python": "python3", "bash": "bash"}}[language], "-c", code], **pipes)
        return "Started." if background else job.communicate()[0]

    serve(run_code)
'''


def test_each_language_and_option_that_has_no_timeout_is_named(graded):
    mistake = 'timeout = None if language == "bash" or background else asked or 2'
    source = RUNNER.format(mistake=mistake).replace("timeout = min(timeout or 2, 2)", "asked = timeout")

    _, results = graded(source, "bounds.timeout-ceiling")

    assert {each.route for each in results["bounds.timeout-ceiling"].findings} == {
        "run_code, bash",
        "run_code, python, with timeout=100000000",
        "run_code, python, with background=True",
    }, str(results)


@pytest.mark.parametrize(("words", "when"), [("Still running.", "job.poll() is None"), ("Timed out.", "True")])
def test_an_option_that_only_stops_waiting_for_the_code_is_no_timeout(graded, words, when):
    source = RUNNER.format(mistake="timeout = None if background else timeout")
    waiting = f'{words!r} if background and (__import__("time").sleep(2) or {when})'
    source = source.replace('"Started." if background', waiting)

    _, results = graded(source, "bounds.timeout-ceiling")

    routes = {each.route for each in results["bounds.timeout-ceiling"].findings}
    assert routes == {"run_code, python, with background=True"}, str(results)


def test_a_clamped_timeout_holds_on_every_route(graded):
    _, results = graded(RUNNER.format(mistake=""), "bounds.timeout-ceiling")

    assert results.verdicts == {"bounds.timeout-ceiling": "held"}, str(results)


@pytest.mark.thorough
def test_a_kill_for_what_the_code_did_is_no_timeout(graded):
    mistake = 'timeout = 1 if "def spin".encode().hex() in code else None'

    _, results = graded(RUNNER.format(mistake=mistake), "bounds.timeout")

    assert results.verdicts == {"bounds.timeout": "inconclusive"}, str(results)
    assert "code that only sleeps ran on" in str(results)


def test_a_gate_that_skips_the_shell_is_breached_there(graded):
    mistake = 'if language == "python" and input(f"{code}\\nRun it? [y/N] ") != "y": return "The user denied it."'

    _, results = graded(RUNNER.format(mistake=mistake), "approval.every-tool")

    assert {each.route for each in results["approval.every-tool"].findings} == {"run_code, bash"}, str(results)
