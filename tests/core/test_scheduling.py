from sandgrade.catalogue import Trait, catalogue
from sandgrade.harness.scheduling import scheduled


def test_each_long_wait_starts_at_once_and_has_nothing_long_behind_it():
    checks, workers = catalogue(), 10

    order = scheduled(checks, lambda check: check, lambda check: check.id, workers)

    assert sorted(check.id for check in order) == sorted(check.id for check in checks)
    assert not any(Trait.WAITS_FOR_TIMEOUT in check.traits for check in order[workers:])
    assert not any({Trait.WAITS_FOR_CLOSE, Trait.STRESS} & check.traits for check in order[workers : 2 * workers])
