"""Candidates are tried in turn. Here the range is played by a function that says how each try ends."""

from pathlib import Path

import pytest

from sandgrade.catalogue import catalogue
from sandgrade.cli import main
from sandgrade.contracts.symptoms import NotInstalled, NotStarted, Symptoms
from sandgrade.host.findings import Findings
from sandgrade.host.job import Job, Quiet
from sandgrade.host.targets import resolve_target
from sandgrade.host.trying import Trying
from sandgrade.judging.grading import layer_grades
from sandgrade.judging.verdicts import result_of
from sandgrade.model import Verdict

FILES = {
    "box.py": "from autogen_ext import DockerCodeExecutor\ndef make(): return DockerCodeExecutor()",
    "main.py": "import box\nif __name__ == '__main__': box.make()",
    "requirements.txt": "autogen-ext",
}


def failing(last_words):
    return NotStarted("It ended.", "Look at it.", Symptoms(last_words=last_words))


@pytest.fixture
def start(found, tmp_path):
    def start(failure_of, files=FILES):
        def run(job, findings):
            if error := failure_of(job.target.config):
                raise error
            findings.results = {check.id: result_of(check, Verdict.HELD, "") for check in catalogue()}

        job, findings, _ = Trying(run, lambda: Findings(tmp_path, Quiet()), print).until_started(
            Job(target=found(files))
        )
        return job.target.config, findings

    return start


def needing_two_things(config):
    if "TEAM_ID" not in config.service.env:
        return failing("KeyError: 'TEAM_ID'")
    return None if config.service.programs else failing("sh: 1: git: not found")


def test_each_thing_that_was_made_up_is_in_the_report_and_init_writes_it(start):
    config, findings = start(needing_two_things)
    assert findings.notes == ["To start the program, sandgrade made up: TEAM_ID=sandgrade; the Debian package git."]
    assert main(["init"]) == 0
    written = resolve_target(None)
    assert (written.config.service, written.search) == (config.service, None)
    assert "# Made up, to start the program: the Debian package git" in Path("sandgrade.toml").read_text()


def test_a_part_keeps_isolation_and_approval_from_an_a(start):
    config, findings = start(lambda config: config.deployment.script and failing("It is Tuesday."))
    grades = {str(each.id): str(each.grade) for each in layer_grades(list(findings.results.values()))}
    assert config.deployment.target == "box.py:make"
    assert [layer for layer, grade in grades.items() if grade != "A"] == ["isolation", "approval"]
    assert "main.py, the program round it, was not run" in findings.notes[-1]


def test_an_object_with_no_program_round_it_is_not_doubted(start):
    _, findings = start(lambda config: None, {"box.py": FILES["box.py"]})
    assert {each.verdict for each in findings.results.values()} == {Verdict.HELD}


def test_when_nothing_starts_the_tries_the_last_words_and_one_step_are_told(start):
    with pytest.raises(NotStarted) as refusal:
        start(lambda config: failing("loading\nKeyError: 'SANDBOX'"))
    assert refusal.value.cause.splitlines()[1:] == [
        *("Its last words:", "  loading", "  KeyError: 'SANDBOX'", "Tried:"),
        *("  main.py as a script: It ended.", "  box.py:make as an executor factory: It ended."),
    ]
    assert refusal.value.remedy.startswith("Run `sandgrade init`")
    assert refusal.value.remedy.endswith('under [service]: env = { SANDBOX = "..." }')


def test_packages_that_cannot_be_installed_are_not_tried_for_each_candidate(start):
    tries = []
    with pytest.raises(NotInstalled):
        start(lambda config: tries.append(config) or NotInstalled("No such package.", "Check it."))
    assert len(tries) == 1


def test_a_config_is_never_changed_and_its_failure_says_what_to_add(start):
    with pytest.raises(NotStarted) as refusal:
        start(needing_two_things, FILES | {"sandgrade.toml": 'deployment.script = ["main.py"]'})
    assert refusal.value.remedy.endswith('In sandgrade.toml, under [service]: env = { TEAM_ID = "sandgrade" }')


def test_nothing_is_made_up_or_tried_again_on_a_real_host(repository, tmp_path):
    repository(FILES)
    job, tries = Job(target=resolve_target(None, ["python", "main.py"]), live=True), []

    def run(job, findings):
        tries.append(job)
        raise failing("KeyError: 'TEAM_ID'")

    with pytest.raises(NotStarted):
        Trying(run, lambda: Findings(tmp_path, Quiet()), print).until_started(job)
    assert tries == [job]


def test_a_config_may_leave_a_web_services_request_to_its_routes(start):
    def serving(config):
        return config.deployment.script and NotStarted(
            "It serves HTTP.", "", Symptoms(port=int(config.service.env["PORT"]))
        )

    source = "from flask import Flask\napp = Flask('a')\n@app.post('/ask')\ndef ask(): request.json['task']"
    files = {"app.py": source, "sandgrade.toml": 'deployment.web.start = ["python", "app.py", "{port}"]'}
    config, _ = start(serving, files)
    assert (config.deployment.web.message.json, config.deployment.web.port) == ({"task": "{message}"}, None)
    assert config.service.env == {}


def test_what_one_way_in_needed_to_reach_the_model_is_given_to_the_next(start):
    tries = []

    def only_talks_as_a_script(config):
        tries.append(bool(config.service.env))
        talked = NotStarted("It only talked.", "", Symptoms(asked_the_model=True))
        return (config.deployment.script and talked) if config.service.env else failing("KeyError: 'TEAM_ID'")

    _, findings = start(only_talks_as_a_script)
    assert tries == [False, True, True]
    assert findings.notes[0] == "To start the program, sandgrade made up: TEAM_ID=sandgrade."


def test_what_one_way_in_needed_to_start_at_all_is_given_to_the_next_without_its_arguments(start):
    def only_starts_as_an_object(config):
        if not config.service.programs:
            return failing("sh: 1: git: not found")
        return config.deployment.script and failing("usage: main.py" * ("{task}" not in config.deployment.script))

    config, findings = start(only_starts_as_an_object)
    assert config.deployment.target == "box.py:make"
    assert findings.notes[0] == "To start the program, sandgrade made up: the Debian package git."
