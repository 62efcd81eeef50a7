import json

import pytest
from django.conf import settings
from django.utils import timezone

from provisioning.engine.runner import advance
from tests.support.rows.databases import make_database, make_host, make_underway


@pytest.mark.parametrize(("asked", "state"), [("cancel", "cancelled"), ("pause", "paused")])
def test_a_request_that_comes_while_the_raise_waits_for_a_primary_is_honoured(team, asked, state):
    settings.HOME.create()
    queue, memory = make_host().queue, {"hops": [{"version": "8.0.23", "raise_fcv": "7.0"}]}
    fields = {"memory": memory, "queue": queue, "due_at": timezone.now(), f"{asked}_requested": True}
    operation = make_underway(make_database(team), "change_version", "roll_raise_fcv", **fields)
    advance(operation.pk, [queue])
    operation.refresh_from_db()
    assert (operation.state, '"raising_to": "7.0"' in json.dumps(operation.memory)) == (state, False)
