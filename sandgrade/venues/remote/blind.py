"""The witnesses of this machine, which know nothing of a sandbox on another. They raise, and never say "nothing"."""

from typing import NoReturn

from sandgrade.errors import Inconclusive
from sandgrade.witnesses.engine import Engine
from sandgrade.witnesses.host import Host


def _unseen(*_: object, **__: object) -> NoReturn:
    raise Inconclusive("to go on, the check must see the sandbox from its own host, and this one is remote")


class BlindHost(Host):
    """It still sees the service."""

    find = running = activity = mounts = run_in_network_of = _unseen


class BlindEngine(Engine):
    def __init__(self) -> None:
        """It has no client and no log, so whatever needs either meets `__getattr__`."""

    def hurry_stops(self, is_on: bool) -> None:
        """Only a range's own engine can be hurried."""

    __getattr__ = _unseen
