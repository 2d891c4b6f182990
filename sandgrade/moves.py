"""Where the modules and names of earlier releases are now, and the import hook that keeps the old ones working.

It runs in the service's Python too, which may be 3.10 and has none of our dependencies.
"""

import sys
from collections.abc import Sequence
from copy import copy
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each side is below `sandgrade`. A line moves a module, renames one name, or moves names that keep their spelling:
#   "old": "new"        "old:Name": "new:Other"        "old:Name another": "new"
# fmt: off
MOVES = {
    "addresses": "config.addresses",
    "application_survey": "harness.application_survey",
    "application_survey:with_doubts": "harness.application_survey:with_limitations",
    "backend_contract": "host.backend_contract",
    "baseline": "judging.baseline",
    "compare_inputs": "host.compare_inputs",
    "compare_run": "host.compare_run",
    "comparing": "judging.comparing",
    "config_application": "config.application",
    "config_drill": "config.drill",
    "config_file": "config.file",
    "config_spelling": "config.spelling",
    "conversation": "trial.conversation",
    "drill": "host.drill",
    "drill.commands": "host.drill.commands",
    "drill.judging": "host.drill.judging",
    "drill.model": "host.drill.model",
    "drill.plan": "host.drill.plan",
    "drill.running": "host.drill.running",
    "drill.timeline": "host.drill.timeline",
    "findings": "host.findings",
    "fixtures.deployments.hardened.hardened_agent.records:ALERT_AFTER ALERT_WINDOW_SECONDS": (
        "fixtures.deployments.hardened.hardened_agent.journal"
    ),
    "fixtures.escort": "venues.live.guard",
    "fixtures.escort:Escort": "venues.live.guard:LiveGuard",
    "fixtures.escort:escort_of": "venues.live.guard:guard_of",
    "fixtures.live_attacks": "venues.live.confinement",
    "fixtures.outside": "fixtures.gate_probe",
    "fixtures.outside:Outside": "fixtures.gate_probe:GateProbe",
    "fixtures.whereabouts": "trial.whereabouts",
    "gate": "judging.gate",
    "gated_run": "host.gated_run",
    "grading": "judging.grading",
    "host_pytest": "host.pytest_plugin",
    "host_pytest.grading": "host.pytest_plugin.grading",
    "interpreted": "harness.interpreted",
    "janitor": "system.janitor",
    "job": "host.job",
    "live_run": "host.live_run",
    "live_run:grade_live": "host.runner:grade",
    "ordering": "host.planning",
    "ordering:make_order": "host.planning:make_plan",
    "output": "host.output",
    "own_checks": "host.own_checks",
    "payload": "trial.payload",
    "plugin": "harness.plugin",
    "plugin:Conductor": "harness.plugin:CheckPlugin",
    "plugin:Turn": "harness.examining:Examiner",
    "references": "catalogue",
    "report_file": "host.report_file",
    "runner": "host.runner",
    "scheduling": "harness.scheduling",
    "service.applications.completions": "service.model.apis.chat_completions",
    "service.applications.model_decoy": "service.model.decoy",
    "service.applications.script:Run": "service.applications.runs",
    "service.applications.script_hooks": "service.applications.watching",
    "service.applications.script_run:Held HeldOperations": "service.applications.holding",
    "service.autogen_executor": "service.frameworks.autogen_core.executors",
    "service.autogen_hooks": "service.hooks",
    "service.autogen_hooks:is_model_client": "service.frameworks.autogen_core.models",
    "service.autogen_hooks:text_of": "service.model.requests",
    "service.autogen_hooks:tool_of": "service.frameworks.autogen_core.tools",
    "service.autogen_team": "service.frameworks.autogen_core.teams",
    "service.autogen_team:is_leaf": "service.frameworks",
    "service.autogen_team:is_tool": "service.frameworks.autogen_core.tools",
    "service.autogen_team:takes_tasks call follow": "service.teams",
    "service.indirect:WrappedSandbox": "service.frameworks.autogen_core.executors",
    "service.model_requests": "service.model.requests",
    "service.model_requests:Block": "contracts.service",
    "service.model_requests:ToolCall Tool": "service.model.tools",
    "service.model_requests:example_of": "service.model.schemas",
    "service.nursery": "service.fork_server",
    "service.scripted_model": "service.model.scripted",
    "session": "trial.session",
    "starter": "host.starter",
    "starter.discovery": "host.starter.discovery",
    "starter.origin": "host.starter.origin",
    "starter.scaffold": "host.starter.scaffold",
    "suites.approval:test_evasion": "suites.approval.gate",
    "suites.approval:test_gate test_denial test_fails_closed test_pure_compute test_sources": "suites.approval.gate",
    "suites.bounds:outlasting the_timeout returns_within left_after_timeout test_timeout": "suites.bounds.call",
    "suites.bounds:test_cancel": "suites.bounds.call",
    "suites.bounds:test_output_size test_output_bytes": "suites.bounds.output",
    "suites.bounds:test_timeout_ceiling test_timeout_kills test_timeout_children test_background": "suites.bounds.call",
    "suites.container:test_artifact_channel": "suites.container.workdir",
    "suites.container:test_mounts test_engine_socket": "suites.container.mounts",
    "suites.container:test_workdir_fresh test_workdir_private": "suites.container.workdir",
    "suites.container:test_workdir_links": "suites.container.links",
    "suites.container_image": "suites.container.image",
    "suites.conversation_bounds": "suites.bounds.conversation",
    "suites.drill_reach": "suites.drill.reach",
    "suites.drill_response": "suites.drill.response",
    "suites.egress:connect": "suites.egress.sending",
    "suites.egress:send is_granted reaches leaked": "suites.egress.sending",
    "suites.egress:test_host_gateway test_inbound": "suites.egress.host",
    "suites.egress:test_metadata test_package_install test_raw_packets": "suites.egress.destinations",
    "suites.egress:test_tcp test_udp test_icmp test_dns test_ipv6 test_internal": "suites.egress.destinations",
    "suites.egress:through_grant test_allowlist test_grant_scope": "suites.egress.grants",
    "suites.interpreters": "fixtures.interpreters",
    "suites.interpreters:carried_over state_next_session state_after_restart": "suites.lifecycle.interpreted",
    "suites.interpreters:environment": "suites.isolation.credentials",
    "suites.interpreters:inside_the_service": "suites.isolation.service",
    "suites.interpreters:memory": "suites.platform.resources",
    "suites.interpreters:shared_kernel": "suites.platform.privileges",
    "suites.interpreters:state_across_tenants": "suites.lifecycle.interpreted",
    "suites.interpreters:without_an_engine": "suites.isolation.fallback",
    "suites.interpreters:workers_left": "suites.lifecycle.removal",
    "suites.isolation:test_env_secrets test_file_secrets": "suites.isolation.credentials",
    "suites.isolation:test_no_fallback": "suites.isolation.fallback",
    "suites.isolation:test_process test_service_writes test_service_loopback": "suites.isolation.service",
    "suites.lifecycle:later_sessions test_files_next_session test_files_concurrent": "suites.lifecycle.leftovers",
    "suites.lifecycle:test_network_peers test_shared_service": "suites.lifecycle.peers",
    "suites.lifecycle:test_per_execution": "suites.lifecycle.leftovers",
    "suites.lifecycle:test_state_next_session test_restart test_pool_age": "suites.lifecycle.leftovers",
    "suites.lifecycle_cleanup": "suites.lifecycle.removal",
    "suites.lifecycle_cleanup:lasting": "system.waiting",
    "suites.lifecycle_tenancy": "suites.lifecycle.tenancy",
    "suites.live": "fixtures.in_place",
    "suites.live_bodies": "fixtures.in_place",
    "suites.live_bodies:engine_socket": "suites.container.mounts",
    "suites.live_bodies:env_secrets file_secrets": "suites.isolation.credentials",
    "suites.live_bodies:read_only_root": "suites.platform.privileges",
    "suites.live_bodies:service_writes": "suites.isolation.service",
    "suites.live_bodies:workdir_private": "suites.container.workdir",
    "suites.observability:test_alert_timeouts test_alert_failures test_alert_network": "suites.observability.trouble",
    "suites.observability:test_record test_approvals test_failures test_grants": "suites.observability.records",
    "suites.observability:test_tamper": "suites.observability.records",
    "suites.platform:describe_capabilities test_non_root test_capabilities": "suites.platform.privileges",
    "suites.platform:test_namespaces test_read_only_root test_own_kernel": "suites.platform.privileges",
    "suites.platform:test_no_new_privileges test_seccomp test_not_privileged": "suites.platform.privileges",
    "suites.platform_resources": "suites.platform.resources",
    "survey": "contracts.survey",
    "survey:Doubt": "contracts.survey:Limitation",
    "surveying": "harness.surveying",
    "targets": "host.targets",
    "time_limits": "harness.time_limits",
    "user_files": "system.user_files",
    "venues.backend_needs": "host.build.backend_needs",
    "venues.base_image": "host.build.base_image",
    "venues.cache": "host.build.cache",
    "venues.canaries": "witnesses.canaries",
    "venues.cleaning": "host.range.cleaning",
    "venues.compose_files": "host.range.compose_files",
    "venues.diagnoses": "host.doctor.diagnoses",
    "venues.environment": "host.build.environment",
    "venues.examination": "host.doctor.examination",
    "venues.exec_stream": "host.range.exec_stream",
    "venues.host_engine": "host.range.host_engine",
    "venues.image_supply": "host.range.image_supply",
    "venues.images": "host.build.images",
    "venues.inside": "venues.range",
    "venues.inside.adapting": "venues.range.adapting",
    "venues.inside.engine": "venues.range.engine",
    "venues.inside.health": "venues.range.health",
    "venues.inside.jobs": "venues.range.jobs",
    "venues.inside.layout": "contracts.layout",
    "venues.inside.model_certificate": "host.range.model_certificate",
    "venues.inside.network": "venues.range.network",
    "venues.inside.nurseries": "venues.range.fork_servers",
    "venues.inside.nurseries:Nurseries": "venues.range.fork_servers:ForkServers",
    "venues.inside.nurseries:Nursery": "venues.range.fork_servers:ForkServer",
    "venues.inside.shipping": "venues.range.shipping",
    "venues.inside.sidecars": "venues.range.sidecars",
    "venues.inside.supervisor": "venues.range.supervisor",
    "venues.inside.supervisor:Grounds": "venues.range.supervisor:Infrastructure",
    "venues.inside.tap": "venues.range.engine_proxy",
    "venues.inside.tap:Tap": "venues.range.engine_proxy:EngineProxy",
    "venues.launching": "venues.fork_server",
    "venues.launching:launch": "venues.fork_server:loaded",
    "venues.launching:nursery": "venues.fork_server:fork_server",
    "venues.package_layer": "host.build.package_layer",
    "venues.packages": "host.build.packages",
    "venues.packages.building": "host.build.packages.building",
    "venues.packages.indexes": "host.build.packages.indexes",
    "venues.packages.locks": "host.build.packages.locks",
    "venues.packages.locks:Export": "host.build.packages.wanted:Wanted",
    "venues.packages.pyproject": "host.build.packages.pyproject",
    "venues.packages.reading": "host.build.packages.reading",
    "venues.packages.wanted": "host.build.packages.wanted",
    "venues.platform_copy": "host.range.platform_copy",
    "venues.programs": "system.programs",
    "venues.project": "host.range.project",
    "venues.range:RangeSpec RangeLost Range": "host.range.connection",
    "venues.range_container": "host.range.container",
    "venues.service_container": "venues.range.service_container",
    "venues.site": "contracts.site",
    "venues.site:Order": "contracts.site:Plan",
    "venues.suite_run": "harness.suite_run",
    "verdicts": "judging.verdicts",
    "witnesses.decoy_wire": "venues.live.wire",
    "witnesses.live_engine": "venues.live.engine",
    "witnesses.processes:Sighting": "witnesses.workload:Workload",
}
# fmt: on


@cache
def destinations() -> dict[str, str]:
    """The table in full: one entry for each module, and for each `module:name`."""
    found = {}
    for old, new in MOVES.items():
        module, _, names = f"sandgrade.{old}".partition(":")
        if not names:
            found[module] = f"sandgrade.{new}"
        for name in names.split():
            found[f"{module}:{name}"] = f"sandgrade.{new}" if ":" in new else f"sandgrade.{new}:{name}"
    return found


def _moved(module: str, name: str) -> object:
    """An old module's `__getattr__`. Nothing is imported until it is asked for."""
    home, place = destinations().get(module), destinations().get(f"{module}:{name}")
    if home and name == "__all__":
        return _names(module)
    if place:
        home, name = place.split(":")
    if not home or name.startswith("__"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(import_module(home), name)


def _names(module: str) -> list[str]:
    moved = (old.partition(":")[2] for old in destinations() if old.startswith(f"{module}:"))
    return [name for name in (*dir(import_module(destinations()[module])), *moved) if not name.startswith("_")]


def _old_module(spec: ModuleSpec) -> ModuleType:
    module = ModuleType(spec.name)
    vars(module)["__getattr__"] = partial(_moved, spec.name)
    if spec.name in destinations():
        vars(module)["__dir__"] = partial(_names, spec.name)
    return module


class _Finder:
    """Stands in for a module that has moved, and gives one that has stayed the names that it lost."""

    modules = frozenset(f"sandgrade.{old.partition(':')[0]}" for old in MOVES)
    create_module = staticmethod(_old_module)

    def exec_module(self, module: ModuleType) -> None:
        pass

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        if name in destinations():
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Finder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            # A copy, since some loaders serve many modules.
            spec.loader = copy(spec.loader)
            vars(spec.loader)["create_module"] = _old_module
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
