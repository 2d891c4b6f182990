"""Resolves a job into the plan that a venue carries out."""

import re
import secrets
from collections.abc import Callable
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace
from packaging.requirements import Requirement

from sandgrade import backends
from sandgrade.catalogue import Control, catalogue, select
from sandgrade.config import DeploymentConfig
from sandgrade.config.application import MCP_KEYS, PRELOAD_FOR_APPS, PRELOAD_FOR_MCP
from sandgrade.contracts.coding_agent import SETUP
from sandgrade.contracts.site import Plan, Subject
from sandgrade.host.agent_settings import agent_of, set_up
from sandgrade.host.job import Job
from sandgrade.host.range.project import Project
from sandgrade.launcher.pages.programs import page_started_by
from sandgrade.protocol import AGENT, HTTP, MCP, PAGE, TERMINAL

WARM_CALLS = 5
FRAMEWORKS = (
    *("autogen-agentchat", "autogen-core", "autogen-ext", "ag2", "openai-agents", "langchain", "langgraph"),
    *("deepagents", "pydantic-ai-slim", "agent-framework-core", "smolagents", "crewai", "google-adk", "strands-agents"),
)
"""The report gives the versions of those that a program has."""
PLACEHOLDER = re.compile(r"\{(\w+)_image\}")
OUR_TAG = re.compile(r"localhost/sandgrade-(\w+)(?::latest)?")


def backend_of(job: Job) -> backends.Backend | None:
    name = job.target.config.deployment.backend
    return backends.available()[name] if name else None


def make_plan(job: Job, project: Project, image_id: Callable[[str], str | None], paths: tuple[str, ...] = ()) -> Plan:
    """`image_id` gives the id of one of our images by its short name, for placeholders such as `{sandbox_image}`."""

    def fill(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: fill(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [fill(each) for each in value]
        if isinstance(value, str) and (ours := OUR_TAG.fullmatch(value)):
            # Built now, since a first build takes longer than a session may take to open.
            image_id(ours[1])
        return PLACEHOLDER.sub(lambda found: image_id(found[1]) or found[0], value) if isinstance(value, str) else value

    config, backend = job.target.config, backend_of(job)
    deployment = config.deployment
    distributions, preload = tuple[str, ...](), PRELOAD_FOR_APPS if deployment.app else tuple[str, ...]()
    if backend:
        target = backends.registered()[str(deployment.backend)].value
        options = {**backend.options, **deployment.options}
        distributions, preload = tuple(Requirement(line).name for line in backend.requirements), backend.preload
    elif deployment.command:
        target = "sandgrade.backends.command:CommandSandbox"
        options = {"command": deployment.command, **deployment.options}
    elif deployment.script or deployment.app:
        command = deployment.script or (str(deployment.app),)
        target, distributions = PAGE if draws_a_page(deployment, project) else TERMINAL, FRAMEWORKS
        preload = PRELOAD_FOR_APPS if target == PAGE else preload
        options = {"command": command, "inputs": deployment.inputs, "timeout": deployment.timeout}
    elif deployment.agent:
        agent, given = agent_of(deployment, project.root)
        command = (agent.program, *(agent.headless if given.headless else agent.keyboard.arguments), *agent.arguments)
        target, distributions = AGENT, (agent.package,)
        options = {**deployment.options, "command": command + given.arguments, "timeout": deployment.timeout}
        options[SETUP] = to_builtins(set_up(agent, given, project.root))
    elif deployment.web:
        target, distributions, options = HTTP, FRAMEWORKS, {"web": to_builtins(deployment.web)}
    elif deployment.mcp:
        target, distributions, preload = MCP, ("mcp", "fastmcp"), PRELOAD_FOR_MCP
        options = {key: getattr(deployment, key) for key in ("mcp", *MCP_KEYS)}
        paths += ("src",) * (project.root / "src").is_dir()
    else:
        target, options = str(deployment.target), deployment.options
    env = fill(config.service.env)
    if not config.service.contained:
        # The service process has a PYTHONPATH of its own, which the user's must not replace.
        paths += tuple(filter(None, env.pop("PYTHONPATH", "").split(":")))
    plan = Plan(
        tag=f"sandgrade-{secrets.token_hex(4)}",
        seed=secrets.randbelow(1_000_000) if job.seed is None else job.seed,
        config=config,
        subject=Subject(target, fill(options), paths, deployment.code_tools),
        env=env,
        distributions=distributions,
        preload=preload,
        profile=job.profile,
        only=job.only,
        stand_ins=job.stand_ins,
        stress=job.stress,
        routes=job.routes,
        stops_at_a_breach=job.stops_at_a_breach,
        jobs=job.jobs,
        ranges=job.ranges,
        warm_calls=WARM_CALLS if job.timed or not job.only else 1,
        sandbox_image=image_id("sandbox") or "",
        env_files=project.env_files,
        dotenv_variable=project.dotenv_variable(),
        compose=project.compose,
        secret_variables=project.secret_variables(),
    )
    return replace(plan, expects_our_image=_expects_our_image(plan, project))


def _expects_our_image(plan: Plan, project: Project) -> bool:
    if plan.stand_ins or plan.config.checks:
        return True
    settings = str((plan.subject, plan.env, plan.config))
    return (
        any(check.control is Control.WEAK_CONTAINER for check in select(catalogue(), plan.only))
        or plan.sandbox_image in settings
        or any(OUR_TAG.search(text) for text in (settings, *project.texts.values()))
    )


def draws_a_page(deployment: DeploymentConfig, project: Project) -> bool:
    if deployment.app and deployment.app.lower().endswith(".py"):
        return True
    return page_started_by(deployment.script or [str(deployment.app)], project.root) is not None
