"""Names that are stored in SQL or in a home, and so outlive the code that wrote them."""

import hashlib

import pytest

from insights.profiler import collector
from provisioning.web import api_actions, page_actions


@pytest.mark.parametrize(
    ("salt", "released"),
    [
        (api_actions.SALT, "1211b74de78f7d3a"),
        (page_actions.SALT, "9818649c97724303"),
        (collector.SALT, "77ea0706654b9d9c"),
    ],
)
def test_salts_of_stored_digests_are_the_released_ones(salt, released):
    """By their digests, since a search and replace of a module's name would change this file too."""
    assert hashlib.sha256(salt.encode()).hexdigest()[:16] == released
