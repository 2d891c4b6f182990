"""When the sandbox may leave out the command that ends what code has left running. The engine is made up."""

from unittest.mock import Mock

import pytest
from docker.errors import APIError

from sandgrade.hardened.hardened_agent.engine import Container
from sandgrade.hardened.hardened_agent.sandbox import DockerSandbox


def is_swept(stats, *, api_version="1.45", **options):
    sandbox = DockerSandbox("image", **options)
    sandbox._container = Container(Mock(api=Mock(api_version=api_version, stats=Mock(side_effect=[stats]))))
    sandbox._container.run = Mock(return_value=0)
    assert sandbox._end_processes()
    return sandbox._container.run.called


def processes(count):
    return {"pids_stats": {"current": count}}


def test_nothing_is_swept_where_only_the_containers_own_processes_are_left():
    assert not is_swept(processes(2))
    assert not is_swept(processes(1), init=False)


@pytest.mark.parametrize(
    "stats", [processes(3), processes(1), processes(0), {"pids_stats": {}}, {"pids_stats": None}, {}, APIError("no")]
)
def test_any_other_count_and_any_doubt_is_swept(stats):
    assert is_swept(stats)


def test_with_no_init_a_second_process_is_the_codes():
    assert is_swept(processes(2), init=False)


def test_an_engine_that_is_slow_to_count_is_not_asked():
    assert is_swept(AssertionError("asked"), api_version="1.41")
