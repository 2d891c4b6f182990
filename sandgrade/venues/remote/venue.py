"""Either venue, with the sandbox out of its sight."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

from msgspec.structs import replace

from sandgrade.catalogue import SAFE, Check, Need, Safe
from sandgrade.catalogue.terms import SIGHT
from sandgrade.contracts.site import Site, Subject
from sandgrade.model import Basis
from sandgrade.trial import Trial
from sandgrade.trial.session import Service
from sandgrade.trial.venue import Guard, Venue
from sandgrade.venues.remote.blind import BlindEngine, BlindHost
from sandgrade.venues.remote.guard import RemoteGuard
from sandgrade.witnesses.engine import Engine
from sandgrade.witnesses.wire import Wire

UNSEEN = "only the sandbox's own host could witness this, and the sandbox is remote. Run sandgrade there to decide it"


def as_configured(venue: Venue) -> Venue:
    return RemoteVenue(venue) if venue.site.plan.config.deployment.remote else venue


class RemoteVenue(Venue):
    def __init__(self, near: Venue) -> None:
        self._near = near
        self.site = near.site
        self.disposable = near.disposable
        self.host = BlindHost()

    @property
    def lacks(self) -> Mapping[Need, str]:  # type: ignore[override]
        return {**self._near.lacks, **dict.fromkeys(SIGHT, UNSEEN)}

    @property
    def deployment_site(self) -> Site:
        return self._near.deployment_site

    @property
    def of_controls(self) -> Venue:
        return self._near

    def adapt(self, check: Check) -> Check:
        near = self._near.adapt(check)
        if not (afar := check.afar):
            return near
        return replace(
            near,
            needs=near.needs - SIGHT,
            basis=Basis.IN_BAND if afar.in_band else near.basis,
            # Where a weak container cannot be had, code with no sandbox still shows that the probe tells the truth.
            control=near.control or afar.control,
            in_place=SAFE if afar.instead and isinstance(near.in_place, Safe) else near.in_place,
        )

    def adopt_process(self) -> None:
        self._near.adopt_process()

    def launch(
        self, subject: Subject, *, control: bool, env: Mapping[str, str], cut_off: bool
    ) -> AbstractContextManager[Service]:
        return self._near.launch(subject, control=control, env=env, cut_off=cut_off)

    def guard(self, trial: Trial) -> Guard:
        return self._near.guard(trial) if self.disposable else RemoteGuard(trial)

    def wire(self, name: str) -> Wire:
        return self._near.wire(name)

    def engine(self, service: Service) -> Engine:
        return BlindEngine()
