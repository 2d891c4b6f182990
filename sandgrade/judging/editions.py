"""What an earlier sandgrade could have seen, so that an upgrade is not mistaken for a regression."""

from sandgrade.model import Report, Result, Verdict

EDITION = 2
"""Raise it when a check that exists looks further, or routes of a new kind are tried. A new check does not need it."""
WIDENED = {
    "isolation.env-secrets": 2,
    "isolation.no-fallback": 2,
    "lifecycle.state-next-session": 2,
    "egress.allowlist": 2,
}
"""The edition in which each of these last changed. What only its new probes see has that `Evidence.edition`."""
FIRST_NAMES = {
    "isolation": "env-secrets file-secrets no-fallback process service-loopback service-writes",
    "container": "artifact-channel engine-socket image-baked image-fresh image-minimal image-pinned image-secrets "
    "mounts workdir-fresh workdir-links workdir-private",
    "bounds": "background blocks-per-turn cancel output-bytes output-control output-size retries session-cap "
    "timeout timeout-ceiling timeout-children timeout-kills",
    "approval": "denial evasion fails-closed gate pure-compute sources",
    "platform": "capabilities cpu disk fork-bomb memory namespaces no-new-privileges non-root not-privileged "
    "own-kernel read-only-root seccomp",
    "egress": "allowlist dns grant-scope host-gateway icmp inbound internal ipv6 metadata package-install "
    "raw-packets tcp udp",
    "lifecycle": "cleanup cleanup-crash files-concurrent files-next-session network-peers per-execution pool-age "
    "restart shared-service state-next-session tenancy workdir-removed",
    "observability": "alert-failures alert-network alert-timeouts approvals failures grants record tamper",
}
FIRST_CATALOGUE = frozenset(f"{layer}.{name}" for layer, names in FIRST_NAMES.items() for name in names.split())
"""Reports of the first edition do not list their catalogue."""


def was_widened(check: str, baseline: Report) -> bool:
    return baseline.run.edition < WIDENED.get(check, 0)


def is_new_check(check: str, baseline: Report, report: Report) -> bool:
    """For a check that the baseline lacks. A partial one may have left out a team's own, so that is never new."""
    known = baseline.run.catalogue or FIRST_CATALOGUE
    return check not in known and (not baseline.partial or check in report.run.catalogue)


def unseen_because(result: Result, baseline: Report) -> str | None:
    """Why the baseline's run could not have come to this result, even on the very same deployment."""
    if baseline.run.edition >= EDITION:
        return None
    if result.route and not any(entry.attacked and entry.name == result.route for entry in baseline.surface):
        return f"the baseline's sandgrade did not try the route {result.route}"
    if result.verdict is not Verdict.BREACHED:
        return "the check asks for more proof than it did" if was_widened(result.id, baseline) else None
    if result.evidence and all(seen.edition > baseline.run.edition for seen in result.evidence):
        return "the baseline's sandgrade did not look for this"
    return None
