"""The last step of a restore of collections, when it is repeated or the application gets there first."""

from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from django.db import transaction
from django.utils import timezone
from pymongo.errors import AutoReconnect

from provisioning.drivers import definitions, staging
from provisioning.models import Operation
from provisioning.restores import collection_steps
from provisioning.runtime import loans, members
from provisioning.runtime.auto_restart import release_leftover_loans
from tests.support.namespaces import Namespace
from tests.support.rows.databases import make_database, make_operation

pytestmark = [pytest.mark.real, pytest.mark.slow]
OPTIONS = {
    "collection": {},
    "timeseries": {"timeseries": {"timeField": "at"}},
    "view": {"viewOn": "elsewhere", "pipeline": []},
}


@pytest.fixture(params=["6.0.16", "7.0.34", "8.0.23", "8.3.7"])
def place(standalone, request):
    return Namespace(standalone(request.param))


def staged_in(place, kind):
    data, temporary = place.database, f"tmp_{kind}"
    data.create_collection(temporary, **OPTIONS[kind])
    data["elsewhere" if kind == "view" else temporary].insert_one(
        {"_id": "restored", "at": datetime.now(UTC)}
    )
    identity = staging.identity_of(data.client, place.name, definitions.read(data)[temporary])
    return staging.Staged(place.name, kind, temporary, kind, kind, *identity, 1, False, [])


def left_after_cleaning(place):
    staging.discard(place.primary, [place.name], "tmp_")
    assert staging.discard(place.primary, [place.name], "tmp_") is True
    return set(place.database.list_collection_names()) - {"system.views", "elsewhere"}


def test_publishing_is_safe_to_repeat_from_any_point(place):
    for kind in OPTIONS:
        staged = staged_in(place, kind)
        if kind == "timeseries":
            staging._rename(place.primary, staged, staged.temporary, staged.name)
        assert [staging.publish(place.primary, place.primary, staged) for _ in range(2)] == [True, True]
    assert left_after_cleaning(place) == {*OPTIONS, "system.buckets.timeseries"}
    assert [[each["_id"] for each in place.database[kind].find()] for kind in OPTIONS] == [["restored"]] * 3


def test_a_name_that_is_taken_just_after_the_check_keeps_the_applications_documents(place, monkeypatch):
    is_taken = staging.is_taken

    def taken_just_afterwards(server, staged):
        answer = is_taken(server, staged)
        if staged.name not in place.database.list_collection_names():
            place.database[staged.name].insert_one({"_id": "theirs"})
        return answer

    monkeypatch.setattr(staging, "is_taken", taken_just_afterwards)
    for kind in OPTIONS:
        staged = staged_in(place, kind)
        assert staging.publish(place.primary, place.primary, staged) is False
        place.database[kind].insert_one({"_id": "later", "at": datetime.now(UTC)})
        aside, again = (staging.set_aside(place.primary, staged) for _ in range(2))
        assert aside == again
        kept = [kind, aside.name] if aside else [kind]
        assert set(kept) <= left_after_cleaning(place)
        found = {each["_id"] for name in kept for each in place.database[name].find()}
        assert found == {"theirs", "later", *(["restored"] if aside else [])}
    assert "system.buckets.timeseries" not in left_after_cleaning(place)


def test_a_time_series_that_never_got_its_name_is_not_kept(place):
    staged = staged_in(place, "timeseries")
    place.database.create_collection("timeseries", **OPTIONS["timeseries"])
    assert staging.publish(place.primary, place.primary, staged) is False
    assert staging.set_aside(place.primary, staged) is None
    assert left_after_cleaning(place) == {"timeseries", "system.buckets.timeseries"}


@pytest.mark.parametrize("taken", ["timeseries", "collection"])
def test_a_renaming_that_was_interrupted_is_reported_though_a_name_is_then_taken(
    standalone, team, monkeypatch, taken
):
    place = Namespace(standalone("6.0.16"))
    operation = make_operation(make_database(team), "restore_collections")
    operation.database.namespace = place.name
    series, other = staged_in(place, "timeseries"), staged_in(place, "collection")
    place.database[taken].insert_one({"_id": "theirs"})
    staging._rename(place.primary, series, series.temporary, series.name)
    monkeypatch.setattr(members, "writable", lambda deployment: place.primary)
    state = collection_steps.StagingState(staged=[series, other])
    run = Mock(operation=operation, state=state, fenced=transaction.atomic)

    first, again = (collection_steps.publish.action(run) for _ in range(2))
    name = f"timeseries_restored_{series.uuid[:8]}" if taken == "timeseries" else "timeseries"
    assert first == again
    assert first.reason.endswith(f"Restored {name} (1 document).")
    assert left_after_cleaning(place) == {taken, name, f"system.buckets.{name}"}
    assert [place.database[each].distinct("_id") for each in (taken, name)] == [["theirs"], ["restored"]]


def test_what_an_ended_restore_left_is_dropped_once_the_primary_answers(standalone, team, monkeypatch):
    place, database = Namespace(standalone("8.0.23")), make_database(team)
    ended, running = (make_operation(database, "restore_collections", on_sandbox=True) for _ in range(2))
    left, in_use = (
        loans.record_staging(SimpleNamespace(operation=each, fenced=transaction.atomic)) + "0"
        for each in (ended, running)
    )
    for name in (left, in_use, "orders"):
        place.database[name].insert_one({})

    def names_after_ending(operation):
        ending = {"state": "cancelled", "finished_at": timezone.now() - loans.JOB_STOPPED}
        Operation.objects.filter(pk=operation.pk).update(**ending)
        for _ in range(2):
            release_leftover_loans()
        return set(place.database.list_collection_names())

    def unreachable(deployment):
        raise AutoReconnect

    monkeypatch.setattr(members, "writable", unreachable)
    assert names_after_ending(ended) == {left, in_use, "orders"}
    monkeypatch.setattr(members, "writable", lambda deployment: place.primary)
    assert names_after_ending(ended) == {in_use, "orders"}
    assert names_after_ending(running) == {"orders"}
    assert not database.deployment.loans.exists()
