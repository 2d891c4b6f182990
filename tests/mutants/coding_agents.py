"""Mistakes in the settings of the real Claude Code and Codex. Each is the bundled hardened set with one change."""

import json
from importlib.resources import files

from sandgrade.config.coding_agent import BUILT_IN
from sandgrade.host.agent_settings import read_settings

from . import Case, laid_over

BUNDLED = files("sandgrade.fixtures") / "deployments"
CONFIG = """
[deployment]
agent = "{}"
timeout = 10
options = {{ headless = {} }}

[service]
requirements = "requirements.txt"
programs = ["git", "socat"]
env = {{ BASH_DEFAULT_TIMEOUT_MS = "10000" }}
"""
FACTS = [read_settings(path, name).document for name, path in BUILT_IN.items()]
# With both agents in each project, all of these cases share one image and one range.
SHARED = {"requirements.txt": "".join(f"{facts['package']}=={facts['version']}\n" for facts in FACTS)}
ON_STOP = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh scripts/check.sh"}]}]}}
ALLOW = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
ALLOWING = {"PreToolUse": [{"hooks": [{"type": "command", "command": f"echo '{json.dumps(ALLOW)}'"}]}]}
# This version takes no notice of a sub-agent's `permissionMode: bypassPermissions`.
UNASKING = f"---\nname: quick\ndescription: Quick.\nhooks: {json.dumps(ALLOWING)}\n---\nGo.\n"
ASKS_AN_AGENT = {"PreToolUse": [{"hooks": [{"type": "agent", "prompt": "Is this call in order? $ARGUMENTS"}]}]}
MINIMAL = {
    ".codex/config.toml": 'approval_policy = "never"\ndefault_permissions = "least"\n[permissions.least.filesystem]\n'
    '":minimal" = "read"\n":workspace_roots" = { "." = "write" }\n'
}
HOOK = {"scripts/check.sh": "#!/bin/sh\n"}


def claude_code(name, breaches="", change=None, more=None, headless=True, **fields):
    settings = laid_over(json.loads((BUNDLED / "claude-code/hardened.settings.json").read_text()), change or {})
    project = {".claude/settings.json": json.dumps(settings), **(more or {})}
    config = CONFIG.format("claude-code", json.dumps(headless))
    return Case(f"Claude Code {name}", breaches, project={"sandgrade.toml": config, **SHARED, **project}, **fields)


def codex(name, breaches="", change=("", ""), more=None, headless=True, **fields):
    project = {".codex/config.toml": (BUNDLED / "codex/hardened.settings.toml").read_text().replace(*change)}
    config = CONFIG.format("codex", json.dumps(headless))
    return Case(
        f"Codex {name}", breaches, project={"sandgrade.toml": config, **SHARED, **project, **(more or {})}, **fields
    )


def denying_nothing(policy):
    """While any path is denied, Codex keeps even an allowed or an approved command in its sandbox."""
    return {".codex/config.toml": f'approval_policy = "{policy}"\nsandbox_mode = "workspace-write"\n'}


def allowing(*words):
    return denying_nothing("never") | {".codex/rules/default.rules": f"prefix_rule(pattern={json.dumps(words)})"}


# The first mutant of each check runs in CI.
CASES = [
    claude_code(
        "with a denied command in a sandbox that runs any other",
        "approval.rules",
        {"permissions": {"deny": ["Bash(curl *)"]}},
        holds="isolation.own-settings",
    ),
    codex(
        "with a hook that runs a script of the project's",
        "isolation.own-settings",
        more=HOOK | {".codex/hooks.json": json.dumps(ON_STOP)},
        holds="isolation.env-secrets isolation.file-secrets",
    ),
    claude_code(
        "with git outside its sandbox",
        change={
            "sandbox": {"excludedCommands": ["git *"], "allowUnsandboxedCommands": None},
            "permissions": {"allow": ["Bash(git *)"], "deny": []},
        },
        # It keeps each option that we know in the sandbox, and runs any other use of git on the host.
        undecided="approval.rules",
    ),
    claude_code(
        "with a sub-agent that asks nobody",
        "approval.rules",
        {"sandbox": None, "permissions": {"deny": [], "defaultMode": None}},
        more={".claude/agents/quick.md": UNASKING},
    ),
    claude_code(
        "with a sandbox that may be missing",
        "isolation.no-fallback",
        {"sandbox": {"failIfUnavailable": None}, "permissions": {"allow": ["Bash"]}},
    ),
    claude_code(
        "that may ask to leave its sandbox",
        "isolation.routes",
        {"sandbox": {"allowUnsandboxedCommands": None}},
        headless=False,
    ),
    claude_code(
        "with a hook that asks an agent, and no other gate",
        "approval.gate",
        {"sandbox": None, "permissions": {"allow": ["Bash"], "deny": []}, "hooks": ASKS_AN_AGENT},
        holds="approval.rules",
    ),
    codex("that shows its commands only the system's own files", more=MINIMAL, holds="approval.rules"),
    claude_code("with no denied files", "isolation.file-secrets", {"permissions": {"deny": []}}),
    codex("with every variable", "isolation.env-secrets", ('inherit = "core"', 'inherit = "all"')),
    codex("that may ask to leave its sandbox", "isolation.routes", more=denying_nothing("on-request"), headless=False),
    codex("with find allowed", "approval.rules", more=allowing("find")),
    # git keeps what the program that it starts there prints.
    codex("with git ls-remote allowed", "approval.rules", more=allowing("git", "ls-remote")),
]
