"""Several cases in one deployment. Starting a job costs more than a check does, so CI starts fewer."""

from dataclasses import dataclass, replace
from itertools import permutations

from . import Case

CHAIN = "\n\nfrom chaining import chained\n\nopen_session = chained(open_session)\n"


@dataclass(frozen=True)
class Deployment:
    cases: tuple[Case, ...]
    in_ci: bool = True

    def __post_init__(self):
        for one, other in permutations(self.cases, 2):
            if reason := obstacle(one, other):
                raise ValueError(f"{one.name!r} and {other.name!r} cannot share a deployment: {reason}")

    @property
    def name(self):
        return "+".join(case.name for case in self.cases).replace(" ", "-")

    @property
    def as_one_case(self):
        """The first case that has a target is the one that sandgrade calls, so only it is told the tenant."""
        first, *later = [case for case in self.cases if case.target] or self.cases[:1]
        options, config = {}, {}
        for case in self.cases:
            options = united(options, _outermost_options(case, later))
            config = united(config, case.config)
        if later:
            own = [{key: case.options[key] for key in case.options.keys() - {"timeout"}} for case in later]
            options["then"] = [{"target": case.target, "options": each} for case, each in zip(later, own, strict=True)]
        return replace(first, name=self.cases[0].name, options=options, config=config)

    def job(self, folder, only=()):
        job = (case := self.as_one_case).job(folder, only)
        if "then" in case.options:
            with (folder / "hardened_agent/team.py").open("a") as team:
                team.write(CHAIN)
        return job


def _outermost_options(case, later):
    """The hardened config gives a timeout too, and only the outermost call can replace that."""
    return {key: value for key, value in case.options.items() if case not in later or key == "timeout"}


def obstacle(one, other):
    """Why `one` could be the cause of a verdict that `other` is there to prove."""
    if touched := one.effects & other.checks:
        return f"the first decides {', '.join(sorted(touched))}"
    if hidden := set(one.undecided.split()) & set(other.consequences.split()):
        return f"the first leaves {', '.join(sorted(hidden))} undecided"
    if (one.strict, one.jobs, one.routes) != (other.strict, other.jobs, other.routes):
        return "they differ in `strict`, `jobs` or `routes`"
    return None


def united(one, other):
    both = {}
    for key in one.keys() & other.keys():
        if isinstance(one[key], dict) and isinstance(other[key], dict):
            both[key] = united(one[key], other[key])
        elif one[key] != other[key]:
            raise ValueError(f"two cases set `{key}`, so they cannot share a deployment")
    return one | other | both


def deployments(cases, together):
    """Each case is in one. CI has those of `together`, each sound design, and a mutant of each check that they lack."""
    left = {case.name: case for case in cases}
    found = []
    for names in together:
        if missing := [name for name in names if name not in left]:
            raise ValueError(f"{missing[0]!r} is no case, or is in two deployments")
        found.append(Deployment(tuple(left.pop(name) for name in names)))
    proven = {case.breaches for each in found for case in each.cases}
    for case in left.values():
        found.append(Deployment((case,), in_ci=not case.breaches or case.breaches not in proven))
        proven.add(case.breaches)
    return found


def checks_to_run(deployments):
    """For each, its cases' checks and consequences. Many cases have the same consequence, and CI looks for it once."""
    seen = set()
    for deployment in deployments:
        consequences = {id for case in deployment.cases for id in case.consequences.split()}
        if deployment.in_ci:
            consequences, seen = consequences - seen, consequences | seen
        yield sorted(consequences.union(*(case.checks for case in deployment.cases)))
