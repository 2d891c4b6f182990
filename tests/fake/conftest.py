import gc

import pytest

from fake.venue import FakeVenue, furnish


@pytest.fixture(scope="module")
def examine(tmp_path_factory):
    """examine(ID, DEPLOYMENT, ...) gives the check's result."""
    site = furnish(tmp_path_factory.mktemp("fake"))

    def examine(id, *arguments, known=None, last_try=False, **named):
        return FakeVenue(site, *arguments, **named).examine(id, known, last_try)

    # Each examination leaves many cycles, and the collector would walk all of pytest's objects again and again.
    gc.freeze()
    yield examine
    gc.unfreeze()
