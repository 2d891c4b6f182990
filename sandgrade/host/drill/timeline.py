"""What a drill did, and when, to lay beside the team's own logs."""

from datetime import UTC, datetime

from sandgrade.host.drill.model import Moment
from sandgrade.host.job import Progress


class Timeline:
    def __init__(self, progress: Progress) -> None:
        self.moments: list[Moment] = []
        self._progress = progress

    def add(self, text: str) -> None:
        self.moments.append(Moment(datetime.now(UTC), text))
        self._progress.step(text)
