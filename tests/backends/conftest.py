from importlib.metadata import distribution

import pytest

OURS = tuple(point.name for point in distribution("sandgrade").entry_points.select(group="sandgrade.backends"))


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", OURS)


@pytest.fixture
def companions():
    """All of our backends share one environment, so these tests build one image and start one range."""
    return OURS
