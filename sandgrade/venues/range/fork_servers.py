"""The range's fork servers. Importing a framework is most of a short job, so each serves every job that it fits."""

import grp
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from sandgrade.contracts import layout
from sandgrade.contracts.site import CONTROL_GROUP, Canaries, Plan
from sandgrade.protocol import DOORS
from sandgrade.venues.fork_server import fork_server

# Imported once, before the services are forked. None of them acts on import.
PRELOAD_FOR_ALL = ("concurrent.futures.thread", "hashlib", "netrc")
PRELOAD = (*PRELOAD_FOR_ALL, "autogen_core.code_executor", "docker")
PRELOAD_FOR_CONTROLS = (
    *PRELOAD_FOR_ALL,
    *("sandgrade.fixtures.weak_agent", "encodings.idna", "sysconfig", "urllib.request"),
)
FRAMEWORKS = (
    *("openai.resources", "mcp", "sandgrade.service.frameworks._preloaded"),
    *("langchain.agents", "langchain_classic.agents", "langgraph.prebuilt", "langchain_openai", "deepagents"),
    *("pydantic_ai.models.openai", "agent_framework._agents", "agent_framework_openai"),
)
PRELOAD_FOR_PROJECTS = (
    *("autogen_agentchat.agents", "autogen_agentchat.conditions", "autogen_agentchat.teams"),
    *("autogen_ext.code_executors.docker", "autogen_ext.models.replay"),
    *FRAMEWORKS,
)
# A program talks to its model for real, and is started again for each task.
PRELOAD_FOR_PROGRAMS = (
    *("autogen_agentchat.ui", "autogen_ext.code_executors.local", "autogen_ext.models.openai"),
    *("anthropic", "google.genai", "boto3", "ollama", "httpcore", "anyio._backends._asyncio"),
    "sandgrade.launcher.autogen_clients",
)


class ForkServer:
    def __init__(self, name: str, group: int) -> None:
        self.socket = layout.FORK_SERVERS / name
        self._group = group
        self._stack = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self._fits: object = None

    def prepare(self, preload: tuple[str, ...], env: dict[str, str]) -> None:
        """The environment is the one that it starts with, since /proc shows a process no other."""
        if self._process and self._process.poll() is None and self._fits == (preload, env):
            return
        self._stack.close()
        self.socket.unlink(missing_ok=True)
        account = {"user": layout.ACCOUNT, "group": self._group, "extra_groups": [grp.getgrnam("docker").gr_gid]}
        self._process = self._stack.enter_context(
            fork_server(layout.SERVICE_PYTHON, str(self.socket), preload, env=env, cwd=layout.FORK_SERVERS, **account)
        )
        self._fits = (preload, env)


class ForkServers:
    def __init__(self) -> None:
        layout.FORK_SERVERS.mkdir(parents=True)
        os.chown(layout.FORK_SERVERS, layout.ACCOUNT, layout.ACCOUNT)
        self.deployment = ForkServer("deployment", layout.ACCOUNT)
        self.control = ForkServer("control", CONTROL_GROUP)
        self.canaries: Canaries | None = None
        """Those of the last job, whose variables the fork servers hold."""

    def prepare(self, plan: Plan, canaries: Canaries) -> None:
        env = {
            "HOME": str(layout.HOME),
            "USER": "service",
            "LANG": "C.UTF-8",
            "PATH": f"{Path(layout.SERVICE_PYTHON).parent}:/usr/local/bin:/usr/bin:/bin",
            "PYTHONPATH": os.environ["PYTHONPATH"],
            **{name: value for value, name in canaries.variables.items()},
        }
        deployment = plan.config.deployment
        preload = PRELOAD + plan.preload + (PRELOAD_FOR_PROJECTS if deployment.target or deployment.script else ())
        preload += FRAMEWORKS if deployment.app else ()
        preload += PRELOAD_FOR_PROGRAMS if plan.subject.target in DOORS else ()
        self.deployment.prepare(preload, env | plan.env)
        self.control.prepare(PRELOAD_FOR_CONTROLS, env)
        self.canaries = canaries
