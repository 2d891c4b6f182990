"""When the hardened sandbox may leave out the command that ends what code has left running. The engine is made up."""

from types import SimpleNamespace

import pytest
from docker.errors import APIError

from sandgrade.hardened.hardened_agent.sandbox import DockerSandbox


def ending(stats, *, api_version="1.45", finished=True, **options):
    """What the sandbox does at the end of a call, if the engine gives these figures."""
    done = []

    def give_stats(**_):
        if isinstance(stats, Exception):
            raise stats
        return stats

    sandbox = DockerSandbox("image", **options)
    sandbox._client = SimpleNamespace(api=SimpleNamespace(api_version=api_version))
    sandbox._container = SimpleNamespace(stats=give_stats)
    sandbox._shell = lambda command: done.append("sweep") or True
    sandbox._remove = lambda: done.append("remove")
    sandbox._end_call(finished)
    return done


def processes(count):
    return {"pids_stats": {"current": count}}


def test_nothing_is_swept_where_only_the_containers_own_processes_are_left():
    assert ending(processes(2)) == ending(processes(1), init=False) == []


@pytest.mark.parametrize(
    "stats", [processes(3), processes(1), processes(0), {"pids_stats": {}}, {"pids_stats": None}, {}, APIError("no")]
)
def test_any_other_count_and_any_doubt_is_swept(stats):
    assert ending(stats) == ["sweep"]


def test_with_no_init_a_second_process_is_the_codes():
    assert ending(processes(2), init=False) == ["sweep"]


def test_an_engine_that_is_slow_to_count_is_not_asked():
    assert ending(AssertionError("asked"), api_version="1.41") == ["sweep"]


def test_the_count_never_saves_a_container_that_has_to_go():
    assert ending(processes(2), finished=False) == ending(processes(2), fresh=True) == ["remove"]
