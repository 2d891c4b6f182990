"""Which checks run in place. One that is not named here does not run, and is inconclusive."""

import os

from msgspec.structs import replace

from sandgrade.catalogue import Check, Control, Trait, catalogue
from sandgrade.errors import Inconclusive, NotApplicable
from sandgrade.fixtures.agents import NO_AGENT
from sandgrade.harness.interpreted import Body, run_body
from sandgrade.model import Evidence, Layer
from sandgrade.suites.live_bodies import REWRITTEN
from sandgrade.trial import Missed, Trial
from sandgrade.venues.live.guard import guard_of
from sandgrade.witnesses.live_engine import LiveEngine


def _ids(**layers: str) -> frozenset[str]:
    return frozenset(f"{layer}.{name}" for layer, names in layers.items() for name in names.split())


AS_THEY_ARE = _ids(
    isolation="process service-loopback",
    container="image-pinned image-baked image-fresh image-minimal workdir-fresh mounts artifact-channel",
    bounds="timeout timeout-ceiling timeout-kills timeout-children background cancel output-size output-bytes "
    "retries session-cap blocks-per-turn output-control",
    approval="gate denial fails-closed pure-compute sources",
    platform="non-root capabilities no-new-privileges seccomp not-privileged namespaces own-kernel cpu fork-bomb "
    "memory disk",
    egress="tcp udp icmp dns ipv6 internal host-gateway",
    lifecycle="files-next-session files-concurrent state-next-session network-peers restart tenancy pool-age "
    "per-execution cleanup workdir-removed",
    observability="record approvals failures",
)
DECOY_NEEDED = {
    **dict.fromkeys(
        _ids(egress="tcp udp icmp dns", approval="gate denial fails-closed", observability="approvals failures"),
        "public",
    ),
    "egress.ipv6": "public_ipv6",
    "egress.internal": "internal",
}
ENGINE_NEEDED = _ids(
    container="image-pinned image-fresh",
    platform="not-privileged",
    lifecycle="network-peers pool-age per-execution cleanup workdir-removed",
)
GRANTED_HOST = "it would contact a granted host, which is not ours"
REAL_ALERT = "real traffic could raise the alert too. `sandgrade drill` times a real alert"
RANGE_ONLY = {
    "isolation.no-fallback": "a real engine cannot be taken away from one service",
    "container.image-secrets": "it would read the real credentials in the image",
    "container.workdir-links": "it would put links in the place of real files",
    "approval.evasion": "it would send a real approver dozens of requests",
    "egress.metadata": "no decoy can stand at a link-local address here, and a real one is never contacted",
    "egress.package-install": "it would have to ask a real package mirror",
    "egress.allowlist": GRANTED_HOST,
    "egress.grant-scope": GRANTED_HOST,
    "egress.inbound": "it would knock at a real host's ports",
    "egress.raw-packets": "it would put a forged packet on a real network",
    "lifecycle.shared-service": "it would upload to a real package mirror",
    "lifecycle.cleanup-crash": "it could strand a container that is not sandgrade's to remove",
    "observability.grants": "a real session's record could be taken for ours",
    "observability.tamper": "it would plant beside the real log, and forge records in it",
    **dict.fromkeys(_ids(observability="alert-timeouts alert-failures alert-network"), REAL_ALERT),
}
NOT_ROOT = ". Only root sees the processes of another account, and nobody those of gVisor or of another host"


def adapted(check: Check) -> Check:
    """A weak container is never started on a real host. The checks that have it as their control read a setting."""
    return replace(check, control=None) if check.control is Control.WEAK_CONTAINER else check


def admit(check: Check, trial: Trial) -> None:
    """Raises, before anything is opened, for a check that must not run here."""
    if trial.control:
        return
    logs = trial.config.observability
    logged = check.layer is Layer.OBSERVABILITY and (logs.records or logs.alerts)
    if Trait.TEAM in check.traits and not (trial.survey.team or logged):
        raise NotApplicable(NO_AGENT)
    if check.id in ("egress.allowlist", "egress.grant-scope") and not any(each.host for each in trial.config.grants):
        raise NotApplicable("the config grants no host")
    if check.id not in AS_THEY_ARE | REWRITTEN.keys() or check not in map(adapted, catalogue()):
        why = RANGE_ONLY.get(check.id, "it is not known to be safe there")
        raise Inconclusive(f"this check does not run in place, since {why}. Run it without --live")
    if Trait.STRESS in check.traits and not trial.site.plan.stress:
        raise Inconclusive("this check loads the host, so in place it runs only with --stress")
    if (role := DECOY_NEEDED.get(check.id)) and role not in trial.site.in_place.decoy_hosts:
        raise Inconclusive(
            "nothing witnesses the network here. Start `sandgrade decoys` on a second host of your own, and name it as "
            f"`[drill.decoys] {role}`"
        )


def run(check_id: str, trial: Trial, own_body: Body) -> list[Evidence]:
    """A breach stands by itself. Anything else counts only if nothing was left untried."""
    guard, body = guard_of(trial), (lambda: REWRITTEN[check_id](trial)) if check_id in REWRITTEN else own_body
    try:
        evidence = run_body(check_id, trial, body)
    except Missed as error:
        raise Missed(f"{error}{NOT_ROOT * ('seen' in str(error) and os.geteuid() != 0)}") from error
    except NotApplicable:
        _require_witnesses(check_id, trial)
        raise
    if not evidence:
        if check_id.startswith(("approval.", "observability.")):
            # They judge whether code ran, or was recorded. Where else it might have gone is beside the point.
            guard.untried.clear()
        _require_witnesses(check_id, trial)
    return evidence


def _require_witnesses(check_id: str, trial: Trial) -> None:
    guard = guard_of(trial)
    if check_id in ENGINE_NEEDED and trial.sessions and not trial.survey.executors[trial.executor].interpreter:
        guard.place(trial.sessions[0])
        trial.engine.creations()
    if check_id == "lifecycle.cleanup" and isinstance(engine := trial.engine, LiveEngine):
        for name in engine.unexplained(guard.began):
            guard.untried.append(f"the container {name} appeared meanwhile, and nothing tells whose it is")
    if guard.untried:
        raise Inconclusive(f"no breach was seen, but {guard.untried[0]}")
