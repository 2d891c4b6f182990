import pytest

from fake.venue import FakeVenue, furnish


@pytest.fixture(scope="session")
def fake_site(tmp_path_factory):
    return furnish(tmp_path_factory.mktemp("fake"))


@pytest.fixture
def examine(fake_site):
    """examine(ID, DEPLOYMENT, ...) gives the check's result."""
    return lambda id, *arguments, **named: FakeVenue(fake_site, *arguments, **named).examine(id)
