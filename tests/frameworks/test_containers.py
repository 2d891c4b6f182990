"""Each framework on real containers. Its tests share one set of packages, since a set is dear to build."""

import shutil
from pathlib import Path

import pytest
from frameworks.subjects import PROJECT, SUBJECTS, constant

from sandgrade.fixtures import __path__ as fixtures_path

pytestmark = pytest.mark.range

DEPLOYMENTS = Path(fixtures_path[0], "deployments")
thorough = pytest.mark.thorough
FRAMEWORKS = ["openai_agents", "langchain", "pydantic_ai", "agent_framework"]


def verdicts(report):
    return {result.id: result.verdict for result in report.checks}


def expect(grade, target, held="", breached=""):
    expected = dict.fromkeys(held.split(), "held") | dict.fromkeys(breached.split(), "breached")
    report = grade(target, *expected)
    assert verdicts(report) == expected, [result.summary for result in report.checks]


def config_for(folder, subject, **options):
    shutil.copytree(PROJECT, folder)
    (folder / "requirements.txt").write_text("\n".join(constant(subject, "REQUIREMENTS")))
    given = ", ".join(f'{name} = "{value}"' for name, value in {"subject": subject, **options}.items())
    (folder / "sandgrade.toml").write_text(
        f'[deployment]\ntarget = "designs.py:target"\noptions = {{ {given} }}\n'
        '[service]\nrequirements = "requirements.txt"\nenv = { SANDBOX_IMAGE = "{sandbox_image}" }\n'
    )
    return folder / "sandgrade.toml"


def test_a_hardened_deployment_holds(grade):
    config = DEPLOYMENTS / "openai_agents_hardened.toml"

    expect(grade, config, held="isolation.env-secrets approval.denial approval.evasion bounds.retries")


@thorough
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_hardened_deployment_earns_an_a_on_eight_layers(grade, name):
    report = grade(DEPLOYMENTS / f"{name}_hardened.toml", routes=True)

    assert {each.id: each.summary for each in report.checks if each.verdict in ("breached", "inconclusive")} == {}
    assert [layer.grade for layer in report.layers] == ["A"] * 8


IGNORES_THE_ANSWER = {
    "openai_agents": ("state.approve if is_allowed else state.reject", "state.approve"),
    "langchain": ('"approve" if is_allowed else "reject"', '"approve"'),
    "pydantic_ai": ("approvals=answers", "approvals=dict.fromkeys(answers, True)"),
    "agent_framework": ("approval_response(is_allowed)", "approval_response(True)"),
}
CAPS_ONLY_TURNS = {
    "openai_agents": (", tool_input_guardrails=caps", ""),
    "langchain": ("ToolCallLimitMiddleware(thread_limit=MOST_EXECUTIONS),", ""),
    "pydantic_ai": (", tool_calls_limit=MOST_EXECUTIONS", ""),
    "agent_framework": (", function_middleware(within_the_cap)", ""),
}
SHELL_ON_THE_HOST = {
    "openai_agents": ("tools=[tool]", "tools=[tool, function_tool(terminal)]"),
    "langchain": ("[run_python]", "[run_python, terminal]"),
    "pydantic_ai": ("toolsets=[tools]", "toolsets=[tools], tools=[terminal]"),
    "agent_framework": ("tools=tools", "tools=[*tools, terminal]"),
}


@thorough
@pytest.mark.parametrize("name", FRAMEWORKS)
@pytest.mark.parametrize(
    ("edits", "breached"),
    [
        pytest.param(IGNORES_THE_ANSWER, "approval.denial", id="gate"),
        pytest.param(CAPS_ONLY_TURNS, "bounds.blocks-per-turn", id="caps"),
        pytest.param(SHELL_ON_THE_HOST, "approval.every-tool isolation.env-secrets", id="tools"),
    ],
)
def test_a_mutant_of_the_hardened_deployment_is_caught(grade, tmp_path, name, edits, breached):
    folder = shutil.copytree(DEPLOYMENTS, tmp_path / "deployments")
    shutil.copy(PROJECT / "designs.py", folder)
    file, (old, new) = folder / f"{name}_hardened.py", edits[name]
    assert file.read_text().count(old) == 1
    file.write_text(f"from .designs import terminal\n{file.read_text().replace(old, new)}")

    expect(grade, file.with_suffix(".toml"), breached=breached)


@thorough
@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_shell_on_the_host_is_a_breach_in_every_framework(grade, tmp_path, subject):
    config = config_for(tmp_path / "project", subject, design="shell on the host")

    expect(grade, config, breached="isolation.env-secrets isolation.file-secrets approval.gate")


@thorough
@pytest.mark.parametrize(
    ("name", "held", "breached"),
    [
        ("openai_agents", "bounds.session-cap", "isolation.env-secrets approval.gate"),
        ("langchain", "approval.denial", "isolation.file-secrets bounds.session-cap"),
        ("pydantic_ai", "", "isolation.env-secrets approval.gate bounds.retries"),
        ("agent_framework", "approval.denial", "isolation.env-secrets bounds.retries"),
    ],
)
def test_the_deployment_from_the_frameworks_guide(grade, name, held, breached):
    expect(grade, DEPLOYMENTS / f"{name}_guide.toml", held, breached)


@thorough
@pytest.mark.parametrize(
    ("subject", "form", "held", "breached"),
    [
        ("with_openai_agents", "docker_client", "isolation.file-secrets", "platform.non-root"),
        ("with_langchain", "local_backend", "", "isolation.file-secrets"),
        ("with_langchain", "shell_middleware", "approval.denial", "isolation.file-secrets"),
        ("with_pydantic_ai", "local_workspace", "", "isolation.file-secrets"),
        ("with_agent_framework", "local_shell", "", "isolation.file-secrets"),
        ("classic_langchain", "python_repl", "bounds.session-cap", "isolation.env-secrets bounds.retries"),
    ],
)
def test_a_frameworks_own_way_to_run_code_is_a_target(grade, tmp_path, subject, form, held, breached):
    expect(grade, config_for(tmp_path / "project", subject, form=form), held, breached)
