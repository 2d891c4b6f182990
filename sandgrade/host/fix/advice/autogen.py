"""Advice for AutoGen. A call that it spells is one that the real class takes."""

import json
from contextlib import suppress

from packaging.version import InvalidVersion, Version

from sandgrade.config import Limits
from sandgrade.host.fix import autogen
from sandgrade.host.fix.advice.places import what_runs_programs
from sandgrade.host.fix.advice.tools import a_sandbox_mends
from sandgrade.host.fix.autogen import CODERS, DOCKER, HARDENED, OTHER_SPEAKERS, STOCK, STOP_WORD, TEAMS, TERMINAL, TOOL
from sandgrade.host.fix.recipes.autogen_executor import MODULE, obstacle_to
from sandgrade.host.fix.recipes.autogen_team import turns_within
from sandgrade.host.fix.source import Call, Source
from sandgrade.model import Deployment, Layer, Location, Result

APPROVAL_SINCE = Version("0.7.2")
TEAM_CHECKS = ("bounds.retries", "bounds.session-cap")
SHARING = ("files-next-session", "files-concurrent", "state-next-session", "tenancy")
WITH_THE_HARDENED = {
    "platform.own-kernel": f'Run it under gVisor: `{HARDENED}(..., runtime="runsc")`.',
    "lifecycle.per-execution": f"Have it start a container for each execution: `{HARDENED}(..., fresh=True)`.",
    "bounds.blocks-per-turn": f"Cap the code blocks in one message: `{HARDENED}(..., max_blocks=1)`.",
    **dict.fromkeys(
        ("lifecycle.cleanup", "lifecycle.workdir-removed"),
        "Stop the executor when its session ends, with `async with`. Its files go with its container.",
    ),
    **dict.fromkeys(
        (f"lifecycle.{name}" for name in SHARING),
        "Build one executor for each session, and share none. With `copy_in`, give each its own `work_dir`.",
    ),
}
WITH_DOCKER = {
    **dict.fromkeys(
        ("container.workdir-fresh", "container.workdir-private", "isolation.service-writes"),
        f"Short of that, give each session an empty temporary folder: `{DOCKER}(..., work_dir=folder)`.",
    ),
    **dict.fromkeys(
        ("container.mounts", "container.engine-socket", "isolation.file-secrets"),
        f"Short of that, mount nothing of yours: `{DOCKER}(..., extra_volumes=None, work_dir=empty_folder)`.",
    ),
}


class AutoGenAdviser:
    def __init__(self, source: Source, deployment: Deployment, limits: Limits) -> None:
        self._source, self._deployment, self._limits = source, deployment, limits
        # The weakest of those that were graded is the likeliest cause, since the worst verdict counts.
        calls = sorted(autogen.executors(source), key=lambda call: self._suspicion(call.name))
        self._call = next(iter(calls + autogen.teams_with_their_own_executor(source)), None)
        graded = sorted((name for name in deployment.parts if name in (*STOCK, HARDENED)), key=self._suspicion)
        self._executor = calls[0].name if calls else next(iter(graded), None)
        self.has_executor = bool(self._executor)
        self.has_local_executor = any(not STOCK[call.name].contained for call in calls if call.name in STOCK)
        self._runner = next(iter(autogen.built(source, TERMINAL) + autogen.built(source, TOOL)), None)
        teams = autogen.beside_the_code(source, *TEAMS)
        self._team = min(teams, key=lambda call: call.name not in deployment.parts, default=None)

    def location(self, result: Result) -> Location | None:
        source = self._source
        if result.id in TEAM_CHECKS:
            calls = [self._team, self._runner]
        elif result.id == "bounds.output-control":
            calls = [*autogen.beside_the_code(source, STOP_WORD), self._team]
        elif result.id == "isolation.host-tools":
            calls = [call for call in autogen.built(source, *CODERS) if "tools" in call.arguments()]
        elif result.id in ("isolation.code-as-data", "isolation.output-as-data") and not self.has_local_executor:
            return what_runs_programs(source)
        elif result.layer is Layer.APPROVAL:
            calls = [self._runner, self._call]
        elif result.id in ("isolation.no-fallback", "isolation.routes"):
            calls = [*autogen.built(source, *(name for name in STOCK if not STOCK[name].contained)), self._call]
        else:
            calls = [self._call]
        return next((call.location for call in calls if call), None)

    def _suspicion(self, name: str) -> tuple[bool, bool, bool]:
        return name not in self._deployment.parts, name == HARDENED, name in STOCK and STOCK[name].contained

    def on_the_team(self, result: Result) -> str | None:
        source, parts = self._source, self._deployment.parts
        team = self._team.name if self._team else next((name for name in parts if name in TEAMS), None)
        if result.id in TEAM_CHECKS and team:
            turns = turns_within(self._limits, source, self._team)
            return f"Cap the turns of a task: `{team}(..., max_turns={turns})`. A stop word or a retry count is no cap."
        if result.id == "bounds.output-control" and team:
            names = self._names(*CODERS, *OTHER_SPEAKERS)
            return f"Let only agents that run no code say the stop word: `{STOP_WORD}(..., sources={names})`."
        runner = self._runner.name if self._runner else TERMINAL if team or TERMINAL in parts else None
        if result.id == "approval.sources" and runner == TERMINAL:
            call = f"`{TERMINAL}(..., sources={self._names(*CODERS)})`"
            return f"Name the coder: {call}. Without that, it runs the code in any message."
        if result.id == "approval.gate" and runner:
            return f"{self._gate(runner)} Or take the network away, as `{HARDENED}` does."
        return None

    def _gate(self, runner: str) -> str:
        if runner == TOOL:
            return f"Wrap the executor in one that asks a person first, since `{TOOL}` has no hook for approval."
        with suppress(InvalidVersion):
            if Version(self._deployment.versions.get("autogen-agentchat", "")) < APPROVAL_SINCE:
                return f"Upgrade autogen-agentchat to {APPROVAL_SINCE} or later, where `{TERMINAL}` can ask a person."
        return f"Ask a person about code that does more than compute: `{TERMINAL}(..., approval_func=ask)`."

    def _names(self, *classes: str) -> str:
        return json.dumps(autogen.agent_names(self._source, classes) or ["coder"], ensure_ascii=False)

    def on_the_executor(self, result: Result) -> str | None:
        id, executor = result.id, self._executor
        if not executor:
            return None
        if id == "bounds.timeout-ceiling" and executor != "create_default_code_executor":
            call = f"`{executor}(..., timeout={self._limits.timeout_seconds})`"
            return f"Lower the timeout: {call}. If the work needs longer, raise `[limits] timeout_seconds`."
        if id == "container.image-pinned" and executor in (DOCKER, HARDENED):
            return f'Name the image by its digest: `{executor}(image="NAME@sha256:...")`.'
        if executor == HARDENED:
            # Its other arguments are docker-py's, which is how the checks word their own advice.
            return WITH_THE_HARDENED.get(id, result.fix)
        if not (a_sandbox_mends(result) or id == "bounds.blocks-per-turn"):
            return None
        if id in ("isolation.no-fallback", "isolation.routes") and STOCK[executor].contained:
            return result.fix
        particular = WITH_THE_HARDENED.get(id) or (WITH_DOCKER.get(id) if executor == DOCKER else None)
        return " ".join(filter(None, [_replacement(executor, self._call), particular]))


def _replacement(executor: str, call: Call | None) -> str:
    """Reports take advice that opens with the same sentence for one change."""
    opening = f'Replace `{executor}` with `{HARDENED}(image="NAME@sha256:...", timeout=60)`.'
    if call and not (call.name in STOCK and obstacle_to(call)):
        return f"{opening} Run `sandgrade fix` for a patch that adds it, with `from {MODULE} import {HARDENED}`."
    return (
        f"{opening} Run `sandgrade init --hardened` for a copy, then `from hardened_agent.executor import {HARDENED}`."
    )
