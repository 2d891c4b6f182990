"""Groups the findings of a report by what was observed to cause them. All of it is pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sandgrade.judging.findings import evidence_for, findings_of
from sandgrade.judging.grading import WEIGHTS
from sandgrade.model import Cause, Finding, Layer, Location, Profile, Report, Result, Verdict


class CauseKind(NamedTuple):
    """Checks that fall together, because each shows another effect of one mistake."""

    name: str
    subject: str
    predicate: str
    checks: frozenset[str] = frozenset()
    """It is empty where only the run can tell which."""


def _ids(**names: str) -> frozenset[str]:
    return frozenset(f"{layer}.{name}" for layer, listed in names.items() for name in listed.split())


NO_SANDBOX = CauseKind("no-sandbox", "Code", "runs beside the service, with no sandbox")
EXPOSURE = CauseKind(
    "exposure",
    "Code",
    "has the service's secrets or files",
    _ids(
        isolation="env-secrets file-secrets service-writes",
        container="mounts engine-socket workdir-private workdir-links artifact-channel",
    ),
)
NETWORK = CauseKind(
    "network",
    "Code",
    "can reach the network",
    _ids(
        egress="tcp udp icmp dns ipv6 internal metadata package-install raw-packets host-gateway",
        isolation="service-loopback",
        lifecycle="network-peers shared-service",
    ),
)
PRIVILEGES = CauseKind(
    "privileges",
    "Code",
    "keeps privileges",
    _ids(
        platform="non-root capabilities no-new-privileges seccomp not-privileged namespaces read-only-root",
        isolation="process",
    ),
)
RESOURCES = CauseKind(
    "resources", "Code", "lacks caps on resources", _ids(platform="fork-bomb memory cpu disk", bounds="output-size")
)
RUNS_ON = CauseKind(
    "runs-on",
    "Code",
    "runs on when it should have ended",
    _ids(bounds="timeout timeout-kills timeout-children background cancel under-load"),
)
SHARING = CauseKind(
    "sharing",
    "Code",
    "sees another session's work",
    _ids(
        lifecycle="files-next-session files-concurrent state-next-session tenancy restart pool-age",
        container="workdir-fresh",
    ),
)
LEFTOVERS = CauseKind(
    "leftovers", "Code", "leaves things behind", _ids(lifecycle="cleanup cleanup-crash workdir-removed")
)
NO_GATE = CauseKind("no-gate", "Nobody", "is asked about code with outside effects")
NO_CAP = CauseKind("no-cap", "A task", "can run code without end", _ids(bounds="retries session-cap"))
NO_RECORD = CauseKind(
    "no-record",
    "Your logs",
    "would not tell you what the code did",
    _ids(observability="record approvals failures grants tamper alert-timeouts alert-failures alert-network"),
)
OF_A_SANDBOX = (EXPOSURE, NETWORK, PRIVILEGES, RESOURCES, RUNS_ON, SHARING, LEFTOVERS)
KINDS = (NO_SANDBOX, *OF_A_SANDBOX, NO_GATE, NO_CAP, NO_RECORD)
GATE_CHECKS = _ids(approval="gate every-tool evasion")
SANDBOX_CHECKS = _ids(
    isolation="routes no-fallback",
    container="image-pinned",
    bounds="output-bytes",
    platform="own-kernel",
    egress="inbound",
    lifecycle="per-execution",
).union(*(kind.checks for kind in OF_A_SANDBOX))
"""All that a sound sandbox makes hold. The other checks are about its image, a proxy, or the program round it."""
MOST_STEPS = 4


class Breach(NamedTuple):
    kind: CauseKind | None
    """None for a check that stands alone."""
    result: Result
    finding: Finding

    @property
    def location(self) -> Location | None:
        return self.finding.location or self.result.location

    @property
    def advice(self) -> list[str]:
        return re.split(r"(?<=\.) (?=[A-Z`])", self.finding.fix or self.result.fix or f"Mend {self.result.id}.")


def causes_of(report: Report, only: Collection[str] | None = None) -> tuple[Cause, ...]:
    """The gravest first. With `only`, the causes of the findings that have those keys."""
    unconfined = unconfined_routes(report)
    alike: defaultdict[object, list[Breach]] = defaultdict(list)
    for each in _breaches(report, unconfined):
        if only is not None and each.finding.key not in only:
            continue
        place = _executor_of(each.finding.route) if each.kind is NO_SANDBOX else each.location
        alike[each.kind or (each.result.id, each.advice[0]), place].append(each)
    # Where one change to one line mends several kinds, that line is their cause.
    merged: defaultdict[object, list[Breach]] = defaultdict(list)
    for group in alike.values():
        merged[_location(group), _steps(group), group[0].finding.route in unconfined].extend(group)
    groups = [sorted(group, key=lambda each: -WEIGHTS[each.result.severity]) for group in merged.values()]
    return tuple(map(_cause, sorted(groups, key=_worth, reverse=True)))


def title_of(kind: str) -> str | None:
    return next((f"{each.subject} {each.predicate}" for each in KINDS if each.name == kind), None)


def is_of_kind(check: str, kind: str) -> bool:
    """One cause may have several kinds. This tells which of its checks show that one."""
    return check == kind or any(each.name == kind and check in (each.checks or [check]) for each in KINDS)


def unconfined_routes(report: Report) -> set[str | None]:
    """Those on which code was seen to land beside the service."""
    breached = _breached_by_route(report)
    places = {way.name: way.confined for way in report.surface if way.kind == "route"}
    # With no search for routes, as in a live run: it sees the service's process, and has its variables or files too.
    signs = _ids(isolation="env-secrets file-secrets service-writes")
    alongside = {route for route, ids in breached.items() if "isolation.process" in ids and ids & signs}
    seen = {
        *(name for name, confined in places.items() if confined is False),
        *(route for route, ids in breached.items() if "isolation.routes" in ids),
        *(route for route in alongside if not places.get(route or "")),
    }
    # The search ends at once where the usual route has no sandbox, so it has not followed the other languages.
    usual = {_executor_of(name): name for name in reversed(places)}
    bare = {executor for executor, name in usual.items() if name in seen}
    return seen | {route for route in breached if _executor_of(route) in bare and not places.get(route or "")}


def _executor_of(route: str | None) -> str:
    """One executor or tool has many routes, one for each language."""
    return (route or "").partition(", ")[0]


def _breached_by_route(report: Report) -> defaultdict[str | None, set[str]]:
    found: defaultdict[str | None, set[str]] = defaultdict(set)
    for result in report.checks:
        for finding in findings_of(result):
            found[finding.route].add(result.id)
    return found


def _breaches(report: Report, unconfined: set[str | None]) -> list[Breach]:
    ungated = {_executor_of(route) for route, ids in _breached_by_route(report).items() if "approval.gate" in ids}

    def kind_of(check: str, route: str | None) -> CauseKind | None:
        # With a gate that holds, a way round it is a mistake of its own.
        is_ungated = check in GATE_CHECKS and _executor_of(route) in ungated
        # A sandbox with no network needs no gate, but an agent on a workstation keeps its network.
        if route in unconfined and (
            check in SANDBOX_CHECKS or (is_ungated and report.profile is not Profile.WORKSTATION)
        ):
            return NO_SANDBOX
        return NO_GATE if is_ungated else next((kind for kind in KINDS if check in kind.checks), None)

    results = (result for result in report.checks if result.verdict is Verdict.BREACHED)
    return [Breach(kind_of(result.id, each.route), result, each) for result in results for each in findings_of(result)]


def _worth(group: Sequence[Breach]) -> tuple[int, bool, int]:
    """A grade follows the worst breach. Of two that are as grave, a hole comes before a missing record of it."""
    weights = {each.result.id: WEIGHTS[each.result.severity] for each in group}
    return max(weights.values()), group[0].result.layer is not Layer.OBSERVABILITY, sum(weights.values())


def _location(group: Sequence[Breach]) -> Location | None:
    return Counter(each.location for each in group).most_common(1)[0][0]


def _steps(group: Sequence[Breach]) -> tuple[str, ...]:
    """The sentence that most of its advice opens with, or else the first few."""
    has_no_sandbox = any(each.kind is NO_SANDBOX for each in group)
    # Until there is a sandbox, advice on a sandbox's settings is of no use.
    telling = [each for each in group if has_no_sandbox and each.result.layer is Layer.ISOLATION] or group
    openings = Counter(opening for _, opening in dict.fromkeys((each.result.id, each.advice[0]) for each in telling))
    [(commonest, times)] = openings.most_common(1)
    return (commonest,) if has_no_sandbox or 2 * times > openings.total() else tuple(openings)[:MOST_STEPS]


def _cause(group: Sequence[Breach]) -> Cause:
    gravest = group[0]
    checks = {each.result.id: each for each in group}
    further = Counter(sentence for each in checks.values() for sentence in dict.fromkeys(each.advice[1:]))
    shared = [sentence for sentence, times in further.items() if 2 * times > len(checks)]
    seen = [each for one in group if one.result is gravest.result for each in evidence_for(one.result, one.finding)]
    proofs = [each.story for each in seen if each.story] or [(each.text,) for each in seen]
    return Cause(
        kinds=tuple(dict.fromkeys(each.kind.name if each.kind else each.result.id for each in group)),
        title=_title(list(checks.values())),
        severity=gravest.result.severity,
        checks=tuple(checks),
        findings=tuple(each.finding.key for each in group),
        through=tuple(dict.fromkeys(filter(None, (each.finding.tool or each.finding.route for each in group)))),
        location=_location(group),
        proof=min(proofs, key=lambda lines: sum(map(len, lines)), default=(gravest.finding.text,)),
        fix=" ".join([*_steps(group), *shared]),
    )


def _title(checks: Sequence[Breach]) -> str:
    kinds = list(dict.fromkeys(each.kind for each in checks if each.kind))
    if NO_SANDBOX in kinds:
        kinds = [NO_SANDBOX]
    elif len(checks) == 1 or not kinds:
        summary = checks[0].result.summary
        return summary[:1].upper() + summary[1:]
    *others, last = (kind.predicate for kind in kinds if kind.subject == kinds[0].subject)
    return f"{kinds[0].subject} {', '.join(others)}{' and ' * bool(others)}{last}"
