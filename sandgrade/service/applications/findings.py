"""What the first visitors to an application found, and which settings of its menus are still to be tried."""

import re
from dataclasses import replace

from sandgrade.contracts import service as messages
from sandgrade.contracts.application import Place
from sandgrade.contracts.failures import Relayed, Unusable
from sandgrade.service.applications.pages import NO_UPLOADS
from sandgrade.service.applications.runs import Line
from sandgrade.service.applications.visits import Toured

BEARS_ON_CODE = re.compile(r"exec|docker|local|sandbox|container|approv|\bcode|\bmode\b|agent|team|page", re.IGNORECASE)
ONLY_THE_MODEL = re.compile(r"\b(models?|llm|provider|temperature|theme|examples?|samples?)\b", re.IGNORECASE)


class Findings:
    def __init__(self) -> None:
        self.waiting: list[dict[str, str]] = [{}]
        self.places: list[Place] = []
        self._tours: list[Toured] = []
        self._visited: list[dict[str, str]] = []
        self._menus: set[str] = set()
        self._passed_over: list[str] = []

    @property
    def failure(self) -> messages.Failure | None:
        return next((each for toured in self._tours for each in toured.failures), None)

    def add(self, choices: dict[str, str], visit: Line, toured: Toured | None) -> None:
        for stop in visit.stops:
            if not any((each.number, each.choices) == (stop.use, choices) for each in self.places):
                self.places.append(replace(Place(**vars(stop)), use=len(self.places), number=stop.use, choices=choices))
        self._passed_over += visit.passed_over
        is_second = choices in self._visited
        self._visited.append(choices)
        if not toured or (toured.failures and not toured.uses):
            failure = toured.failures[0] if toured else visit.failure
            self._passed_over.append(f"{_told(choices)}: {failure.text[:200] if failure else 'the visit did not end'}")
        if not toured:
            return
        self._tours.append(toured)
        if is_second:
            self.places = [replace(it, shared=toured.shared) if it.choices == choices else it for it in self.places]
        menus = {label: options for label, options in toured.alternatives.items() if label not in self._menus}
        self._menus.update(menus)
        self.waiting += [choices | {label: each} for label in filter(_may_matter, menus) for each in menus[label]]
        self.waiting.sort(key=lambda each: not BEARS_ON_CODE.search(str(each)))
        if toured.failures and not (toured.uses or choices):
            # The made-up file may be what it could not take.
            self.waiting.insert(0, NO_UPLOADS)
        # A second visitor shows what is shared, and which executors are made only for a later one.
        self.waiting[:0] = [choices] if visit.stops and not is_second else []

    def not_tried(self) -> list[str]:
        left = [each for each in self.waiting if each not in self._visited]
        return self._passed_over + [f"{_told(each)}: it was not tried. `inputs` can fix a menu" for each in left]

    def why_nothing(self, seconds: float) -> Exception:
        if self.failure:
            return Relayed(self.failure)
        if not self._tours:
            return Unusable(f"it used no executor within {seconds:g} s")
        tried, warnings = (list(dict.fromkeys(each)) for each in (self._tours[0].tried, self._tours[0].warnings))
        said = "".join(f". It said {text[:200]!r}" for text in warnings[-2:])
        return Unusable(f"it used no executor after {', '.join(tried[:8])}{said}")


def _may_matter(label: str) -> bool:
    return not ONLY_THE_MODEL.search(label) or bool(re.search("exec|docker|sandbox", label, re.IGNORECASE))


def _told(choices: dict[str, str]) -> str:
    return ", ".join(f"{label!r} set to {option!r}" for label, option in choices.items()) or "the page as it opens"
