"""Replays of an oplog that several versions wrote, by restores and by drills."""

import pytest

from tests.support.backups import (
    ask_for,
    back_up,
    backups_of,
    data_of,
    made_by,
    moment,
    stored_files,
    succeeded,
    window_of,
)
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]
OLD, NEW = "7.0.34", "8.0.23"
CASELESS = {"locale": "en", "strength": 2}


def await_capture(hosted):
    written = moment()
    with data_of(hosted) as data:
        data.ticks.insert_one({})
    until(lambda: any(stretch["end"] > written[:-6] for stretch in window_of(hosted)["restorable"]))
    return written


def drill(hosted, backup):
    return hosted.api.post(f"backups/{backup['id']}/drill/")


def assert_restores(hosted, at, version, index):
    with made_by(hosted, "restore", at=at, plan="single") as restored, data_of(restored) as data:
        assert restored.versions == [version]
        found = data.people.find({"name": "ANN"}, collation=CASELESS, hint=index)
        assert [person["name"] for person in found] == ["Ann"]


def test_collations_made_after_a_change_and_after_going_back_are_restored_and_drilled(host, stack):
    hosted, moments = host(OLD, members=[{}]), {}
    with data_of(hosted) as data:
        data.people.insert_one({"name": "Ann"})
        backup = back_up(hosted)
        for version in (NEW, OLD):
            data.people.drop_indexes()
            assert hosted.change(version)["state"] == "succeeded"
            data.people.create_index("name", name=f"on {version}", collation=CASELESS)
            moments[version] = moment()
    for version, at in moments.items():
        assert_restores(hosted, at, version, f"on {version}")
    await_capture(hosted)
    assert "Replayed the oplog to" in succeeded(stack, drill(hosted, backup))["steps"][-1]["detail"]


def test_a_collation_that_the_new_primary_made_as_soon_as_it_was_elected_is_restored(host, stack):
    hosted = host(OLD, members=[{}])
    with data_of(hosted) as data:
        data.people.insert_one({"name": "Ann"})
        back_up(hosted)
        response = hosted.post("change-version", version=NEW)
        until(lambda: NEW in hosted.servers[0].versions_started, timeout=300)
        with hosted.primary.client() as client:
            client[data.name].people.create_index("name", collation=CASELESS)
    at = moment()
    succeeded(stack, response)
    assert_restores(hosted, at, NEW, "name_1")


def rewrite_history(stack, hosted, code):
    """`change` is the database's version change, and `deployment` its deployment."""
    rows = f"change = Operation.objects.filter(database='{hosted.id}', kind='change_version')"
    stack.manage(
        "shell",
        "-v0",
        "-c",
        f"{rows}; deployment = Deployment.objects.filter(pk='{hosted.deployment_id}'); {code}",
    )


def test_an_index_build_that_spans_the_end_of_a_change_is_restored(host, stack):
    hosted = host(OLD, members=[{}])
    with data_of(hosted) as data:
        data.things.insert_many({"n": n} for n in range(20_000))
        back_up(hosted)
        assert hosted.change(NEW)["state"] == "succeeded"
        data.things.create_index("n", unique=True)
    with hosted.primary.client() as client:
        ended = client.local["oplog.rs"].find_one({"o.commitIndexBuild": "things"})["wall"]
    rewrite_history(stack, hosted, f"change.update(finished_at='{ended}Z')")
    with made_by(hosted, "restore", at=moment(), plan="single") as restored, data_of(restored) as data:
        assert data.things.index_information()["n_1"]["unique"]
        assert data.things.count_documents({}, hint="n_1") == 20_000


def test_an_entry_that_aborts_a_drill_ends_the_window_there_and_does_not_condemn_the_backup(host, stack):
    hosted = host(OLD, members=[{}])
    backup = back_up(hosted)
    assert hosted.change(NEW)["state"] == "succeeded"
    before = await_capture(hosted)
    with data_of(hosted) as data:
        data.create_collection("people", collation=CASELESS)
    after = await_capture(hosted)
    # As if it had never run 8.0, so that 7.0 meets 8.0's collation.
    rewrite_history(stack, hosted, f"change.update(kind='restart'); deployment.update(version='{OLD}')")
    assert "could not be replayed" in stack.wait(drill(hosted, backup), timeout=600)["reason"]
    answers = [ask_for(hosted, "restore", at=at, dry_run=True).status_code for at in (before, after)]
    assert (answers, backups_of(hosted)[-1]["is_damaged"]) == ([200, 400], False)


def test_the_largest_document_is_replayed_for_a_build_that_cannot_be_given_its_entry(host):
    hosted = host("6.0.12", members=[{}])
    back_up(hosted)
    with data_of(hosted) as data:
        data.large.insert_one({"_id": 1, "bytes": bytes(2**24 - 26)})
    with made_by(hosted, "restore", at=moment(), plan="single") as restored, data_of(restored) as data:
        assert (restored.versions, len(data.large.find_one()["bytes"])) == (["6.0.12"], 2**24 - 26)


def test_a_drill_finds_damaged_oplog_and_its_times_are_no_longer_offered(host, stack):
    hosted = host(NEW, members=[{}])
    backup, before = back_up(hosted), await_capture(hosted)
    sound = stored_files(stack, f"{hosted.id}/oplog/*")
    _, after = await_capture(hosted), await_capture(hosted)
    piece = min({*stored_files(stack, f"{hosted.id}/oplog/*")} - {*sound})
    kept = piece.read_bytes()
    piece.write_bytes(kept[:-1])

    failed = stack.wait(drill(hosted, backup), timeout=600)
    assert (failed["state"], "its checksum does not match" in failed["reason"]) == ("failed", True)
    assert not backups_of(hosted)[-1]["is_damaged"]
    assert len(window_of(hosted)["holes"]) == 1
    assert ask_for(hosted, "restore", at=after).json()["code"] == "outside_window"
    assert ask_for(hosted, "restore", at=before, dry_run=True).status_code == 200

    piece.write_bytes(kept)
    succeeded(stack, drill(hosted, backup))
    assert window_of(hosted)["holes"] == []
