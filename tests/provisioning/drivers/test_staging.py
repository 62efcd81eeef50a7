"""The last step of a restore of collections, when it is repeated or the application gets there first."""

from datetime import UTC, datetime

import pytest

from provisioning.drivers import definitions, staging
from tests.support.namespaces import Namespace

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
        assert staging.publish(place.primary, place.primary, staged_in(place, kind)) is False
    assert left_after_cleaning(place) == set(OPTIONS)
    assert [place.database[kind].distinct("_id") for kind in OPTIONS] == [["theirs"]] * 3
