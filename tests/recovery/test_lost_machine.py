"""The home is deleted, and one command brings everything back from the bucket and the key."""

import time
from contextlib import ExitStack
from datetime import datetime

import pymongo
import pytest
from pymongo.errors import PyMongoError

from tests.support.backups import back_up, backups_of, data_of, made_by, moment, window_of
from tests.support.database_users import LOGIN_REFUSED, UNAUTHORIZED, data_at, refusal_of_write
from tests.support.databases import Hosted
from tests.support.recovery import await_archive, ids_at, keep, lose_home, recover, stack_on
from tests.support.servers import s3_server
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow]

# An empty setting stands for its default.
DEFAULTS = {"CHANGEOVER_FIRST_BACKUP_SECONDS": "", "CHANGEOVER_OPLOG_SLICE_SECONDS": ""}


def users(hosted, route="", **body):
    answer = hosted.api.post(f"databases/{hosted.id}/users/{route}", json=body)
    assert answer.is_success, answer.text
    return answer.json().get("uri")


def answers(collection):
    try:
        return collection.insert_one({}).acknowledged
    except PyMongoError:
        return False


def test_everything_comes_back_with_its_strings_to_the_last_minute(tmp_path):
    with s3_server() as s3, stack_on("sqlite", **s3.env | DEFAULTS) as stack, ExitStack() as applications:
        (key := tmp_path / "backup.key").write_text(stack.manage("backup_key"))
        assert key.read_text() not in stack.log
        single = Hosted.create(stack, name="single", plan="single")
        keep(retired := single.uri, "backed up")
        shop = Hosted.create(stack, "8.0.23", name="shop", tls="required")
        created_at = time.monotonic()
        until(lambda: backups_of(shop))
        print(f"The first backup was there after {time.monotonic() - created_at:.0f} s.")
        box, doomed = (Hosted.create(stack, name=name, plan="sandbox") for name in ("box", "doomed"))
        keep(doomed_uri := doomed.uri, "doomed")
        back_up(single)
        (shared,) = stack.api.get("shared-deployments/").json()["results"]
        until(lambda: stack.api.get(f"databases/{shared['database']}/backups/").json()["results"])

        # All of this is newer than the backups.
        keep(retired, "not backed up")
        rotated = users(single, "app/rotate/")
        users(single, "app/retire/")
        readers = [users(hosted, name="reader", rights="read") for hosted in (single, shop, box)]
        doomed.delete()
        # The home is about to go, and with it this download.
        (ca_file := tmp_path / "ca.pem").write_text(stack.api.get("tls/authorities/").text)
        uris = [shop.uri.replace(shop.ca_file, str(ca_file)), box.uri]
        readers[1] = readers[1].replace("changeover-ca.pem", str(ca_file))
        with data_at(uris[0]) as data:
            data.sessions.create_index("at", expireAfterSeconds=3600)
        assert shop.run("step-down")["state"] == "succeeded"
        writers = [Writer(uri).__enter__() for uri in uris]
        for writer in writers:
            applications.callback(writer.abandon)
        print(f"The archive followed after {await_archive(stack):.0f} s.")
        time.sleep(7)

        lose_home(stack)
        acknowledged = [dict(zip(w.acknowledged, w.times, strict=False)) for w in writers]
        lost_at = time.monotonic()
        said = recover(stack, "--key", key, "--keep-access")
        print(said, f"Recovered in {time.monotonic() - lost_at:.0f} s.", sep="\n")

        assert "Recovered 3 deployments. Nothing else needs recovering." in said
        assert "a standalone has no oplog" in said
        assert key.read_text() not in said
        for uri, writer, times in zip(uris, writers, acknowledged, strict=True):
            # The application has run throughout.
            until(lambda writer=writer: answers(writer.collection.database.later))
            present = ids_at(uri, writer.name)
            missing = [at for name, at in times.items() if name not in present]
            span = max(times.values()) - min(missing, default=max(times.values()))
            print(f"Lost {len(missing)} of {len(times)} writes: the last {span:.1f} s.")
            assert len(missing) < len(times)
            assert all(at > lost_at - 60 for at in missing)
            assert max(at for name, at in times.items() if name in present) < min(missing, default=lost_at)
        assert ids_at(rotated) == {"backed up"}
        assert [refusal_of_write(uri) for uri in (retired, doomed_uri)] == [LOGIN_REFUSED] * 2
        assert [refusal_of_write(uri) for uri in readers] == [UNAUTHORIZED] * 3
        assert (single.uri, box.uri) == (rotated, uris[1])
        with Hosted(stack, shared["database"], shared["id"]).primary.client() as client:
            assert pymongo.uri_parser.parse_uri(doomed_uri)["database"] not in client.list_database_names()
        assert stack.api.get(f"databases/{shop.id}/expiry/").json()["paused_at"] is None

        # It is protected again at once, and the times before the loss can still be restored.
        until(lambda: len(window_of(shop)["restorable"]) == 2, timeout=180)
        keep(uris[0], "after")
        with made_by(shop, "restore", at=moment(), plan="single") as copy, data_of(copy) as data:
            assert data.kept.distinct("_id") == ["after"]
        before = window_of(shop)["restorable"][0]
        assert datetime.fromisoformat(before["start"]) < datetime.fromisoformat(before["end"])
        assert not stack.api.get("events/", params={"kind": "backup.hole"}).json()["results"]

        processes = [server.process for server in shop.servers]
        assert "Recovered 0 deployments." in stack.manage("recover", "--key", key)
        assert [server.process for server in shop.servers] == processes
