"""Names that are stored in SQL or in a home, and so outlive the code that wrote them."""

import hashlib
import re
from pathlib import Path

import msgspec
import pytest

from insights.profiler import collector
from provisioning.engine import workflows
from provisioning.models import Operation, OperationKind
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


def test_every_parameter_that_a_query_names_is_one_of_some_workflow():
    """A query for a renamed one would match nothing, and mypy cannot see that."""
    types = [workflows.workflow_of(Operation(kind=kind)).params for kind in OperationKind]
    stored = {field.encode_name for each in types for field in msgspec.structs.fields(each)}
    root = Path(__file__).parents[1]
    paths = (
        path for app in ("provisioning", "insights", "alerts", "fleet") for path in (root / app).rglob("*.py")
    )
    source = "".join(path.read_text() for path in paths if "migrations" not in path.parts)
    named = set(re.findall(r'\bparams__(?:has_key=")?([a-z]+(?:_[a-z]+)*)', source))
    assert {"version", "recovers"} <= named <= stored
