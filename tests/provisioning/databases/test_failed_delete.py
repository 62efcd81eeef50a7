"""A delete whose last backup fails, on every layout."""

from contextlib import suppress

import pytest
from pymongo.errors import OperationFailure

from provisioning.drivers.scratch import EXITING
from tests.fixtures.stack import BRISK
from tests.support.backups import backups_of, data_of, made_by
from tests.support.clusters import small_plan
from tests.support.databases import Hosted, timeline
from tests.support.servers import s3_server
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("failed-delete")]


@pytest.fixture(scope="module")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture(scope="module")
def own_stack(s3):
    with Stack(BRISK | s3.env | {"CHANGEOVER_LAST_BACKUP_DAYS": 3}) as running:
        yield running


@pytest.mark.parametrize("plan", ["single", "production", "cluster", "sandbox"])
def test_it_serves_again_and_the_next_delete_keeps_what_was_written_since(own_stack, s3, plan):
    hosted = Hosted.create(own_stack, "8.0.23", small_plan(own_stack) if plan == "cluster" else plan)
    policy = f"databases/{hosted.id}/backup-policy/"
    with data_of(hosted) as data:
        data.things.insert_one({"_id": "before"})
        s3.stop()
        try:
            deletion = own_stack.wait(hosted.api.delete(f"databases/{hosted.id}/"), timeout=400)
        finally:
            s3.start()
        print(timeline(deletion))
        assert deletion["state"] == "failed"
        assert "Nothing was removed, and the database is serving" in deletion["reason"]
        assert hosted.api.get(f"databases/{hosted.id}/").json()["state"] == "ready"
        assert bool(hosted.api.get(policy).json()["next_backup_at"]) == (plan != "sandbox")
        # The application's own client, with the connections that it had.
        until(lambda: is_readable(data), timeout=10)
        data.things.insert_one({"_id": "since"})

    assert hosted.delete()["state"] == "succeeded"
    last = backups_of(hosted)[0]["id"]
    with made_by(hosted, "restore", backup=last, plan="single") as made, data_of(made) as data:
        assert data.things.distinct("_id") == ["before", "since"]


def test_a_standalone_is_shut_down_cleanly_for_its_last_backup(own_stack, s3):
    hosted = Hosted.create(own_stack, "8.0.23", "single")
    [server] = hosted.servers
    s3.stop()
    try:
        assert own_stack.wait(hosted.api.delete(f"databases/{hosted.id}/"), timeout=400)["state"] == "failed"
    finally:
        s3.start()
    assert [entry["attr"]["exitCode"] for _, entry in server.logged(EXITING)] == [0]


def is_readable(data):
    """A router may take 2 s to learn of the user's roles."""
    with suppress(OperationFailure):
        return data.things.find_one()
    return None
