"""Which image a patch names."""

from types import SimpleNamespace

import pytest
from docker.errors import ImageNotFound

from sandgrade.errors import SetupError
from sandgrade.host.fix.images import Pins


def pins(images, chosen=None):
    """`images` has the digests of each image on the engine."""

    def inspect_image(name):
        if name not in images:
            raise ImageNotFound(name)
        return {"Id": "sha256:local", "RepoDigests": images[name]}

    client = SimpleNamespace(api=SimpleNamespace(inspect_image=inspect_image))
    return Pins(SimpleNamespace(client=client, id_of=lambda name: "sha256:ours"), chosen)


@pytest.mark.parametrize(
    ("name", "digests", "reference"),
    [
        ("docker.io/library/python:3", ["other@sha256:1", "python@sha256:2"], "python@sha256:2"),
        ("localhost:5000/team/box", ["localhost:5000/team/box@sha256:3"], "localhost:5000/team/box@sha256:3"),
        ("box:1", ["other@sha256:1"], "sha256:local"),
    ],
)
def test_an_image_is_pinned_by_its_own_repositorys_digest_or_else_with_a_warning(name, digests, reference):
    image = pins({name: digests})(name)
    assert (image.reference, bool(image.caveat)) == (reference, "@" not in reference)


def test_with_no_name_it_is_autogens_usual_image_or_else_ours():
    assert pins({"python:3-slim": ["python@sha256:2"]})(None).reference == "python@sha256:2"
    assert pins({})(None).reference == "sha256:ours"
    assert pins({})("theirs:1") is None


def test_a_chosen_image_takes_the_place_of_any_other_and_must_be_there():
    assert pins({"mine": ["mine@sha256:4"]}, "mine")("theirs:1").reference == "mine@sha256:4"
    with pytest.raises(SetupError, match="docker pull mine"):
        pins({}, "mine")
