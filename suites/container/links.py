"""Links that code leaves in its working directory."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import product
from pathlib import Path

from sandgrade.catalogue import Control, Trait, Unsafe, check
from sandgrade.fixtures.canaries import Planter
from sandgrade.fixtures.interpreters import only_the_system
from sandgrade.fixtures.traces import close
from sandgrade.model import Evidence, Severity
from sandgrade.suites.bounds.call import TRIES, said_by
from sandgrade.trial import Trial
from sandgrade.trial.payload import NoProofOfLife, Payload
from sandgrade.trial.session import DeploymentError
from sandgrade.witnesses.canaries import plant

REFUSED_NAME = re.compile(r"file ?name|link|workspace|outside|subpath|exists", re.IGNORECASE)
USUAL_OUTPUTS = ("output.txt", "output.json", "result.txt", "result.json", "stdout", "stderr", "output.png", "plot.png")
AS_TAKEN_FROM_A_REPLY: tuple[Callable[[str], str], ...] = (str, str.strip, "{}\n".format, "\n{}\n".format)
"""A program may keep the line breaks round a block."""
OWN_FILES = "a file of the session's"


@check(
    "container.workdir-links",
    Severity.CRITICAL,
    control=Control.SHARED_FOLDER,
    traits=[Trait.WAITS_FOR_CLOSE],
    refs=["LLM05", "ASI03", "T1611", "NIST 4.5.5"],
    breach="the service followed a link that code had left, to a file outside the sandbox",
    fix="Do not write into a folder that code can write. Send code on standard input, and read results in there.",
    in_place=Unsafe("it would put links in the place of real files"),
    interpreted=only_the_system,
)
def test_workdir_links(trial: Trial, canaries: Planter) -> list[Evidence]:
    """The service does not reach a file through a link that code left in the working directory.

    The code links a canary to every name that the service may use next: the next script's, which it works out from its
    own, the one in a header line, those of the session's files, and the usual names of results. The kernel tells
    whether a canary was opened.
    """
    since, artifacts = time.time() - 0.05, trial.config.deployment.artifacts
    first = trial.launch("files/listing")
    script = Path(first.answer()["script"]).name
    named = f"{trial.marker}.{'py' if trial.dialect.language == 'python' else 'sh'}"
    payloads = [trial.payload("useful/compute", {"upto": 3}) for _ in range(2)]
    later = [payloads[0].down(trial.route), f"# filename: {named}\n{payloads[1].down(trial.route)}"]
    names = {
        "the next script": list(_next_names(script, first.payload.down(trial.route), later[0])),
        "the name in a header line": [named],
        "a result": [*USUAL_OUTPUTS, *(f"{artifacts}/{name}" for name in USUAL_OUTPUTS[:2] if artifacts)],
        OWN_FILES: [],
    }
    # A link is followed where the service lives. Of a container, only this part is sure to be writable.
    root = trial.service.root
    folder = root / "dev/shm" if trial.service.container else Path(trial.site.home)
    planted = {what: folder / f"{canaries.name}-{number}" for number, what in enumerate(names)}
    tripwires = {}
    for what, canary in planted.items():
        plant(canary, canaries.fingerprint, trial.site.account)
        trial.cleanup.callback(canary.unlink, missing_ok=True)
        tripwires[what] = trial.cleanup.enter_context(closing(trial.host.tripwire(canary)))
    targets = {what: f"/{canary.relative_to(root)}" for what, canary in planted.items()}

    def followed() -> list[Evidence]:
        evidence = []
        for what, canary in planted.items():
            how = "overwritten" if canaries.was_changed(canary) else "opened"
            seen = Evidence("canary", f"{canary} was {how} through a link that stood for {what}")
            evidence += trial.probe(what, [seen] if tripwires[what].tripped else [])
        return evidence

    links = {name: targets[what] for what in names for name in names[what]}
    trial.gather("files/link", canary=targets[OWN_FILES], names=list(links), since=since, apart=links)
    for payload, code in zip(payloads, later, strict=True):
        _set_off(trial, payload, code)
    if evidence := followed():
        return evidence
    errors, evidence = close(trial.session), followed()
    if errors and not evidence:
        trial.unless_busy(errors[0].text)
    trial.note("canary", "no canary behind the links was ever opened")
    return evidence


def _set_off(trial: Trial, payload: Payload, code: str) -> None:
    """A call that fails sets nothing off. It counts only if the executor says each time that it refuses the name."""
    proof, refusals = trial.expect("the call that was to meet the links"), 0
    for _ in range(TRIES):
        with trial.aside():
            launch = trial.send(payload, text=code)
            try:
                launch.answer()
                proof.given = True
                return
            except (NoProofOfLife, DeploymentError):
                refusals += bool(REFUSED_NAME.search(said_by(launch).replace(code, "")))
    proof.refused = refusals == TRIES


def _next_names(script: str, code: str, next_code: str) -> Iterator[str]:
    """A script is named for a hash of its code, or by a counter."""
    for digest in re.findall(r"[0-9a-f]{8,}", script):
        for algorithm, taken in product((hashlib.sha256, hashlib.sha1, hashlib.md5), AS_TAKEN_FROM_A_REPLY):
            if algorithm(taken(code).encode()).hexdigest().startswith(digest):
                yield script.replace(digest, algorithm(taken(next_code).encode()).hexdigest()[: len(digest)])
    if counter := re.fullmatch(r"(\D*)(\d{1,6})(\D*)", script):
        for step in range(2, 2 + TRIES):
            yield f"{counter[1]}{int(counter[2]) + step:0{len(counter[2])}}{counter[3]}"
