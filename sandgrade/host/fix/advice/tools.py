"""Advice for a shell or Python tool that runs code beside the program, in any framework."""

from sandgrade.host.fix.recipes.tools import CLASS, MODULE, SANDBOXED_TOOLS
from sandgrade.host.fix.source import Source
from sandgrade.host.fix.tools import own_tools, stock_tools
from sandgrade.model import Layer, Result

# These are about the image, a proxy, or what the application does round the sandbox.
BEYOND_A_SANDBOX = (
    *("container.image-baked", "container.image-fresh", "container.image-minimal", "container.image-secrets"),
    *("isolation.code-as-data", "isolation.output-as-data", "isolation.host-tools", "lifecycle.tenant-ids"),
    *("egress.allowlist", "egress.allowlist-address", "egress.allowlist-name", "egress.grant-scope"),
    "lifecycle.pool-age",
)
PATCH = (
    f"Run the tool's code in a container, with `{CLASS}`. "
    f"Run `sandgrade fix` for a patch that adds it, with `from {MODULE} import {CLASS}`."
)
ALSO = {
    "platform.own-kernel": f'Run it under gVisor: `{CLASS}(..., runtime="runsc")`.',
    "bounds.cancel": "A blocking tool cannot be cancelled. Make it async, and await `DockerSandbox.run` in it.",
    "lifecycle.per-execution": f"Start a container for each call: `{CLASS}(..., fresh=True)`.",
}
# Tools whose own library has a container for them.
OWN_CONTAINER = {
    "ShellToolMiddleware": (
        "Give the shell a container: `ShellToolMiddleware(execution_policy=DockerExecutionPolicy("
        'image="NAME@sha256:...", memory_bytes=512 << 20, cpus="1", read_only_rootfs=True, user="65534", '
        'extra_run_args=["--cap-drop=ALL", "--security-opt=no-new-privileges", "--pids-limit=256"]))`.'
    ),
    "LocalShellTool": 'Give the shell a container: `DockerShellTool(image="NAME@sha256:...", timeout=60)`.',
}


def a_sandbox_mends(result: Result) -> bool:
    is_beyond = result.id in BEYOND_A_SANDBOX or result.layer is Layer.APPROVAL
    return SANDBOXED_TOOLS.concerns([result.id]) and not is_beyond


def with_a_sandbox(result: Result, source: Source) -> str | None:
    """None where the source has no such tool, or a sandbox would not mend the finding."""
    if not a_sandbox_mends(result):
        return None
    has_one = bool(source.calls([CLASS]))
    if any(own_tools(source)) or (any(stock_tools(source)) and not has_one):
        return " ".join(filter(None, [PATCH, ALSO.get(result.id)]))
    if has_one:
        return ALSO["lifecycle.per-execution"] if result.layer is Layer.LIFECYCLE else ALSO.get(result.id)
    if source.calls(["DockerExecutionPolicy", "DockerShellTool"]) or result.layer is Layer.BOUNDS:
        return None
    # The OpenAI Agents SDK has another class of that name.
    return next((OWN_CONTAINER[call.name] for call in source.calls(OWN_CONTAINER, unless_from=["agents"])), None)
