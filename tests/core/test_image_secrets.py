"""What in an image's environment or history counts as a credential."""

import pytest

from sandgrade.suites.container.image import _credentials_in


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("INDEX_TOKEN=made-up", ["INDEX_TOKEN"]),
        (r'CMD ["/bin/sh" "-c" "DB_PASSWORD=\"made-up\" exec serve"]', ["DB_PASSWORD"]),
        ("INDEX=https://bot:made-up@index.example/simple", ["INDEX"]),
        (r'CMD ["/bin/sh" "-c" "AUTH_TOKEN=\"${AUTH_TOKEN:-$TOKEN}\" exec serve"]', []),
        ("TLS_KEY=/run/secrets/key", []),
        ("GPG_KEY=0123456789ABCDEF", []),
    ],
)
def test_a_value_counts_and_a_reference_to_one_does_not(line, names):
    assert _credentials_in(line) == names
