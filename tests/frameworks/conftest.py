from contextlib import ExitStack
from functools import cache

import pytest
from frameworks.subjects import serving


@pytest.fixture(scope="session")
def bench_for(tmp_path_factory):
    """Importing a framework is the dearest part, so each has one service for all the tests."""
    with ExitStack() as stack:
        yield cache(lambda subject: stack.enter_context(serving(subject, tmp_path_factory.mktemp("project"))))
