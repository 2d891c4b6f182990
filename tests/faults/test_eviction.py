"""What is removed from the engine and from the cache, and what never is."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from sandgrade.host.build.cache import cache_folder, making, scratch
from sandgrade.host.build.eviction import KEPT_IMAGES, evict, name_of, note_use
from sandgrade.host.build.images import Images
from sandgrade.host.job import Quiet
from sandgrade.host.range import host_engine
from sandgrade.host.range.cleaning import clean


@pytest.fixture
def stock(mock_engine):
    """stock(HOURS) adds an image that was last tagged so long ago, and gives its tag."""
    listed = []
    mock_engine.answers["GET /images/json.*label.*dev.sandgrade"] = lambda: (200, listed)
    mock_engine.answers["DELETE /images/"] = lambda: (200, [])

    def add(hours, name="environment", also=()):
        digits = f"{len(listed):012x}"
        tag = f"localhost/sandgrade-{name}:{digits}"
        listed.append({"Id": f"sha256:{digits}{'0' * 52}", "RepoTags": [tag, *also]})
        tagged = (datetime.now(UTC) - timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")
        facts = {"Created": "2020-01-01T00:00:00Z", "Metadata": {"LastTagTime": tagged}}
        mock_engine.answers[f"GET /images/{tag}"] = lambda: (200, facts)
        (archive := cache_folder() / f"image-{digits}.tar").touch()
        os.utime(archive, (time.time() - hours * 3600,) * 2)
        return tag

    return add


def removed(engine):
    return [each.removeprefix("DELETE /images/").partition("?")[0] for each in engine.requests if "DELETE /i" in each]


def has_archive(tag):
    return (cache_folder() / f"image-{tag[-12:]}.tar").exists()


def test_the_least_recently_used_go_with_their_archives_when_another_is_built(mock_engine, stock):
    oldest, used_since, sandbox = stock(900, also=["mine:1"]), stock(800), stock(999, "sandbox")
    others = [stock(100 + hours) for hours in range(KEPT_IMAGES)]
    note_use(client := host_engine.connect(), used_since)
    mock_engine.refuse("GET /images/localhost/sandgrade-programs", 404, "No such image")
    mock_engine.answers["POST /images/.*/tag"] = lambda: (201, {})
    Images(client, Quiet())._made_once("localhost/sandgrade-programs:ffffffffffff", lambda *_: None)
    assert removed(mock_engine) == [others[-1], oldest]
    assert not any("force=True" in each for each in mock_engine.requests)
    assert list(map(has_archive, (oldest, others[-1], others[0], used_since, sandbox))) == [False, False, *[True] * 3]


def test_none_goes_that_was_used_in_the_last_hours_or_that_a_run_is_asking_for(mock_engine, stock):
    for _ in range(KEPT_IMAGES + 5):
        stock(11)
    with making(name_of(stock(500))):
        evict(host_engine.connect())
    assert removed(mock_engine) == []


def test_one_that_the_engine_will_not_give_up_stops_nothing(mock_engine, stock):
    busy, idle = stock(500), stock(600)
    for _ in range(KEPT_IMAGES):
        stock(1)
    mock_engine.answers = {f"DELETE /images/{busy}": lambda: (409, {"message": "in use"})} | mock_engine.answers
    evict(host_engine.connect())
    assert (has_archive(busy), has_archive(idle)) == (True, False)


def test_clean_takes_only_its_own_files_from_the_cache_folder(mock_engine, stock):
    mock_engine.answers["GET /volumes"] = lambda: (200, {"Volumes": []})
    mock_engine.answers["POST /images/prune"] = lambda: (200, {})
    theirs = [cache_folder() / name for name in ("thesis.tex", "image-holiday.tar", "uv.lock", "scratch-notebook/a")]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
        os.utime(path.parent, (0, 0))
    with making("base"), scratch() as at_work:
        clean(images=True)
        left = {path.name for path in cache_folder().iterdir()}
        assert left == {"thesis.tex", "image-holiday.tar", "uv.lock", "scratch-notebook", "base.lock", at_work.name}
    assert [path.read_text() for path in theirs] == ["mine"] * 4
