"""The record of one trial: what it sent, what has been proven, and what each probe found."""

from collections.abc import Iterator
from contextlib import contextmanager

from sandgrade.catalogue import Control
from sandgrade.contracts.survey import ExecutorFacts
from sandgrade.errors import Inconclusive
from sandgrade.model import Attack, Entry, Evidence
from sandgrade.trial.launch import Missed, Proof


class Ledger:
    def __init__(self, control: Control | None) -> None:
        self.control = control
        self.again = False
        """This is the second try, with no other check running."""
        self.doubts: list[Inconclusive] = []
        """What kept an attack from running in full. The check can then be breached, but cannot hold."""
        self.attacks: dict[str, Attack] = {}
        self.proofs: list[Proof] = []
        self.probes: dict[str, list[Evidence]] = {}
        self.notes: list[Evidence] = []
        self.granted: list[Evidence] = []
        """What got through a hole that the config declares."""
        self.surface: list[Entry] = []
        self.detours: list[ExecutorFacts] = []
        """A route to each other place that code was seen to land in."""
        self.finding_on: str | None = None
        """The route that the finding is about, where the check has tried several by itself."""

    @property
    def proven(self) -> bool:
        """Something has shown that the subject ran what it was sent. Without that, nothing has held."""
        return any(proof.given for proof in self.proofs)

    @proven.setter
    def proven(self, given: bool) -> None:
        self.proofs += [Proof("the check's own code", given=True)] * given

    def expect(self, what: str) -> Proof:
        self.proofs.append(proof := Proof(what))
        return proof

    def probe(self, name: str, found: list[Evidence]) -> list[Evidence]:
        """Name one of several ways that a check tries. The check holds only if each of them breaches the control.

        On a control it gives nothing back, so that the check goes on to its next probe.
        """
        self.probes.setdefault(name, []).extend(found)
        return [] if self.control else found

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For looking round and warming up, which neither prove the check's attack nor owe a proof."""
        proofs, attacks = len(self.proofs), set(self.attacks)
        try:
            yield
        finally:
            del self.proofs[proofs:]
            for name in self.attacks.keys() - attacks:
                del self.attacks[name]

    def note(self, witness: str, text: str) -> None:
        """Record why the check held. The first note is its summary."""
        self.notes.append(Evidence(witness, text))

    def unless_busy(self, what: str) -> None:
        """What a busy machine could have caused counts only if it happens again with no other check running."""
        if not (self.again or self.control):
            raise Missed(what)

    def raise_if_in_doubt(self) -> None:
        if self.doubts:
            raise self.doubts[0]
        for proof in self.proofs:
            if not (proof.given or proof.refused):
                raise Missed(f"nothing showed that {proof.what} took place")
