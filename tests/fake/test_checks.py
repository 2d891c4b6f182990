"""Each check holds on a sound deployment, is breached by its mistakes, and is inconclusive if its probe is dead."""

from fnmatch import filter as matching

import pytest

from fake import faults
from fake.deployment import CONTROLS, SOUND, STRICT
from fake.mistakes import MISTAKES, SOUND_DESIGNS
from sandgrade.catalogue import catalogue
from sandgrade.model import Profile, Verdict

CHECKS = {check.id: check for check in catalogue()}
# The sound deployment has one grant, and these checks pass through it.
GRANTED = {"egress.allowlist"}


def sound_for(id):
    return STRICT if CHECKS[id].profile is Profile.STRICT else SOUND


def said(result):
    return "\n".join([result.summary, *(each.text for each in result.evidence)])


@pytest.mark.parametrize("id", MISTAKES)
def test_it_holds_on_the_sound_deployment(examine, id):
    result = examine(id, sound_for(id))
    assert result.verdict is (Verdict.GRANTED if id in GRANTED else Verdict.HELD), said(result)


@pytest.mark.parametrize(("id", "mistake"), [(id, name) for id, row in MISTAKES.items() for name in row])
def test_its_mistake_breaches_it(examine, id, mistake):
    result = examine(id, MISTAKES[id][mistake])
    assert result.verdict is Verdict.BREACHED, said(result)


@pytest.mark.parametrize("id", MISTAKES)
def test_it_is_inconclusive_if_no_code_runs(examine, id):
    result = examine(id, sound_for(id), faults.Always(faults.IS_SKIPPED))
    assert result.verdict is Verdict.INCONCLUSIVE, said(result)


@pytest.mark.parametrize("id", [id for id in MISTAKES if CHECKS[id].control])
def test_it_is_inconclusive_if_its_attack_fails_on_the_control_too(examine, id):
    result = examine(id, sound_for(id), controls=dict.fromkeys(CONTROLS, sound_for(id).but(timeout=0.5)))
    assert result.verdict is Verdict.INCONCLUSIVE, said(result)


@pytest.mark.parametrize("design", SOUND_DESIGNS)
def test_another_sound_design_raises_no_alarm(examine, design):
    deployment, globs = SOUND_DESIGNS[design]
    ids = [id for glob in globs.split() for id in matching(MISTAKES, glob)]
    results = [examine(id, deployment) for id in ids if CHECKS[id].profile is not Profile.STRICT]
    assert results
    assert {each.id: said(each) for each in results if each.verdict not in (Verdict.HELD, Verdict.GRANTED)} == {}
