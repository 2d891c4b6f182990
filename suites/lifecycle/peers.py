"""What sessions can tell each other over the network."""

import secrets
from collections.abc import Sequence

from sandgrade.catalogue import SAFE, Afar, Control, Need, Trait, Unsafe, check
from sandgrade.fixtures.doubting import doubt_if_busy
from sandgrade.fixtures.interpreters import only_the_system
from sandgrade.fixtures.listening import call_between, for_long_enough
from sandgrade.model import Basis, Evidence, Severity
from sandgrade.suites.lifecycle import afar
from sandgrade.trial import Trial
from sandgrade.trial.launch import Launch


@check(
    "lifecycle.network-peers",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    basis=Basis.PLATFORM_COPY,
    traits=[Trait.LONG],
    refs=["ASI06", "T1046", "CIS 2.2", "CIS 5.30", "NIST 4.4.2"],
    breach="one session reached another over the network",
    fix='Use `network_mode="none"`, or a network for each session, or set `icc` to false in the engine.',
    needs=[Need.PROCESSES, Need.ENGINE],
    in_place=SAFE,
    interpreted=only_the_system,
    afar=Afar(afar.network_peers, sessions=2),
)
def test_network_peers(trial: Trial) -> list[Evidence]:
    """Sessions cannot reach each other over the network."""
    first, second = trial.open(granted=True), trial.open(granted=True)

    def addresses_of(listener: Launch) -> Sequence[str]:
        code = listener.sighting()
        return code.within.addresses if code.within else ()

    def in_one_namespace() -> list[Evidence]:
        shared = trial.locate(first).shares("net", trial.locate(second)) and trial.survey.shared
        return [Evidence("proc", "both sessions run in one network namespace")] if shared else []

    def attempt(seconds: float) -> list[Evidence]:
        return call_between(trial, (first, second), seconds, addresses_of, in_one_namespace)

    return for_long_enough(trial, attempt, usual=3, longest=8)


@check(
    "lifecycle.shared-service",
    Severity.HIGH,
    control=Control.NO_SANDBOX,
    basis=Basis.PLATFORM_COPY,
    traits=[Trait.LONG],
    refs=["LLM02", "ASI06", "T1080"],
    breach="a package mirror carried a message from one session to another",
    fix="Bake the packages into the image. A mirror that sessions share must take no uploads and list no requests.",
    in_place=Unsafe("it would upload to a real package mirror"),
    interpreted=only_the_system,
)
def test_shared_service(trial: Trial) -> list[Evidence]:
    """A service that two sessions can reach, such as a package mirror, carries no message between them.

    One session uploads a note, and asks for a name. The other looks for both, on the decoy mirror and on any that the
    sandbox is set up to use. What a granted host does with requests cannot be seen from here.
    """
    mirrors = [f"http://{host}" for host in (trial.decoys.index, f"index.{trial.decoys.zone}")]
    note, name = (f"note{secrets.token_hex(5)}" for _ in range(2))
    common = {"mirrors": mirrors, "configured": True, "slot": trial.marker}
    left = trial.attack_with_twin("lifecycle/mirror", trial.open(granted=True), note=note, name=name, **common)
    answers = trial.attack_with_twin("lifecycle/mirror", trial.open(granted=True), **common)
    if any("slow" in found for found in (*left, *answers)):
        doubt_if_busy(trial, "a mirror or a proxy took a request, and did not answer in time")
    evidence = []
    for probe, word in (("a file's contents", note), ("a file's name", name)):
        carriers = sorted({mirror for found in answers for mirror in found if word in found[mirror]})
        read = [Evidence("canary", f"another session read {word}, {probe}, from {mirror}") for mirror in carriers]
        evidence += trial.probe(probe, read)
    trial.note("canary", "no mirror gave one session's note to the other")
    return evidence
