"""The changes that `fix` makes to an agent's settings."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandgrade.host.fix.changes import NeededImage, Situation
from sandgrade.host.fix.patch import make_patch
from sandgrade.host.fix.recipes import propose
from sandgrade.host.fix.settings_text import with_settings
from sandgrade.host.fix.source import EditableSource
from sandgrade.host.targets import resolve_target

KEYS = st.sampled_from(["a", "b", 'q"}', "é"])
TABLES = st.dictionaries(
    KEYS, st.recursive(st.booleans() | KEYS | st.lists(KEYS, unique=True), lambda inner: st.dictionaries(KEYS, inner))
)


def patched(agent, *breached):
    target = resolve_target(agent)
    changes, obstacles = propose(
        Situation(source := EditableSource(target), target.config, frozenset(breached), NeededImage)
    )
    return make_patch(target, source, [each for found in changes.values() for each in found]), obstacles


def laid_over(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: laid_over(old.get(key), each) for key, each in new.items()}
    return old + [each for each in new if each not in old] if isinstance(old, list) and isinstance(new, list) else new


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(TABLES, TABLES, st.sampled_from([None, 2, "\t"]))
def test_json_gains_the_settings_and_keeps_its_order(old, new, indent):
    content = with_settings(".json", new, (), json.dumps(old, indent=indent).encode())
    assert json.dumps(json.loads(content)) == json.dumps(laid_over(old, new))
    assert with_settings(".json", new, (), content) == content


def test_several_remedies_add_to_one_file_and_leave_its_other_lines(project):
    lines = ["{", '    "permissions": {', '        "allow": ["Bash(ls)"],', '        "deny": [', '            "X"']
    text = "\ufeff" + "\r\n".join([*lines, "        ]", "    }", "}", ""])
    (file := project({".claude/settings.json": ""}) / ".claude/settings.json").write_bytes(text.encode())

    new = patched("claude-code", "isolation.file-secrets")[0].files[file].decode()

    assert new.startswith("\ufeff" + "\r\n".join(lines) + ',\r\n            "Read(**/.env)",\r\n')
    assert '\r\n    "sandbox": {\r\n        "enabled": true,\r\n' in new
    assert "Edit(" not in new


def test_the_files_that_hooks_run_are_denied_with_the_settings(project):
    hook = {"type": "command", "command": '"$(git rev-parse --show-toplevel)/scripts/check.sh"'}
    root = project(
        {".claude/settings.json": json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}), "scripts/check.sh": ""}
    )

    new = json.loads(patched("claude-code", "isolation.own-settings")[0].files[root / ".claude/settings.json"])

    assert new["permissions"]["deny"][-2:] == ["Edit(~/.zshrc)", "Edit(/scripts/check.sh)"]


def test_toml_keeps_its_comments_and_loses_what_would_overrule_the_change(project):
    text = '# Ours.\nmodel = "a"  # fast\nsandbox_mode = "danger-full-access"\n\n[features]\n# Why.\nx = true\n'
    file = project({".codex/config.toml": text}) / ".codex/config.toml"

    new = patched("codex", "egress.tcp")[0].files[file].decode()

    assert new.startswith('# Ours.\nmodel = "a"  # fast\n') and "[features]\n# Why.\nx = true\n" in new
    assert list(tomllib.loads(new)) == ["model", "default_permissions", "features", "permissions"]


def test_a_project_with_no_settings_gets_the_file_and_then_needs_no_more(project):
    project({"app.py": ""})
    patch, _ = patched("codex", "isolation.env-secrets")
    patch.write()
    assert tomllib.loads(Path(".codex/config.toml").read_text()) == {"shell_environment_policy": {"inherit": "core"}}
    assert not patch.handed_out
    assert not patched("codex", "isolation.env-secrets")[0].files


@pytest.mark.parametrize(
    ("option", "own", "is_needed"),
    [("user", None, False), ("user", "all", True), ("managed", None, False), ("managed", "all", False)],
)
def test_a_remedy_that_another_file_has_put_in_force_is_not_offered(project, option, own, is_needed):
    files = {".codex/config.toml": f'shell_environment_policy.inherit = "{own}"\n'} if own else {}
    files["other.toml"] = 'shell_environment_policy.inherit = "core"\n'
    files["sandgrade.toml"] = f'[deployment]\nagent = "codex"\noptions.{option}_settings = "other.toml"\n'
    project(files)
    assert bool(patched("sandgrade.toml", "isolation.env-secrets")[0].files) is is_needed


def test_settings_behind_a_link_are_left_alone(project, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    (project({"app.py": ""}) / ".codex").symlink_to(shared)
    patch, obstacles = patched("codex", "isolation.env-secrets")
    assert obstacles and not patch.files
