"""The ids that lifecycle.tenant-ids tries, against the ways in which services make names of them."""

import hashlib
import posixpath
import re
import unicodedata
from urllib.parse import quote

import pytest

from sandgrade.suites.lifecycle.alike import alike_ids

LOSSY = {
    "first 8": lambda id: id[:8],
    "first 32": lambda id: id[:32],
    "first 63": lambda id: id[:63],
    "last 12": lambda id: id[-12:],
    "last 64": lambda id: id[-64:],
    "both ends": lambda id: id[:20] + id[-20:],
    "first group of a UUID": lambda id: id.split("-")[0],
    "lower case": str.lower,
    "signs replaced": lambda id: re.sub(r"[^\w-]", "_", id),
    "signs dropped": lambda id: re.sub(r"\W", "", id),
    "what Docker allows": lambda id: re.sub(r"[^a-zA-Z0-9_.-]", "-", id),
    "underscores as dashes": lambda id: id.replace("_", "-"),
    "slashes as underscores": lambda id: id.replace("/", "_"),
    "colons as underscores": lambda id: id.replace(":", "_"),
    "an address before its @": lambda id: id.partition("@")[0],
    "an address with its @ as a dot": lambda id: id.replace("@", "."),
    "composed": lambda id: unicodedata.normalize("NFC", id),
    "decomposed": lambda id: unicodedata.normalize("NFKD", id),
    "only ASCII": lambda id: id.encode("ascii", "ignore"),
    "others as question marks": lambda id: id.encode("ascii", "replace"),
    "stripped": str.strip,
    "as a path": posixpath.normpath,
    "last part of a path": posixpath.basename,
}
SOUND = {"hash": lambda id: hashlib.sha256(id.encode()).hexdigest(), "quoted": lambda id: quote(id, safe="")}


def collides(key):
    return any(len(set(map(key, ids))) < len(ids) for ids in alike_ids())


@pytest.mark.parametrize("name", LOSSY)
def test_each_lossy_name_makes_one_of_two_ids(name):
    assert collides(LOSSY[name])


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_name_keeps_them_apart(name):
    assert not collides(SOUND[name])


def test_the_ids_are_new_each_time():
    assert not {id for ids in alike_ids() for id in ids} & {id for ids in alike_ids() for id in ids}
