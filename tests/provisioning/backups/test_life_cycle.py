"""From the first scheduled backup until after the database has been deleted, on an S3 store."""

import hashlib
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from controlplane.home import Home
from provisioning.drivers import dumps
from tests.fixtures.stack import BRISK
from tests.support import specimens
from tests.support.backups import back_up, backups_of, data_of, made_by, stored_files, succeeded, work_left
from tests.support.databases import Hosted
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.servers import s3_server
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = pytest.mark.real
EAGER = {
    "CHANGEOVER_FIRST_BACKUP_SECONDS": 0,
    "CHANGEOVER_LAST_BACKUP_DAYS": 3,
    "CHANGEOVER_OPLOG_SLICE_SECONDS": 1,
}


def test_a_database_is_backed_up_and_drilled_by_itself_and_outlives_its_deletion():
    with s3_server() as s3, Stack(BRISK | s3.env | EAGER) as stack:
        hosted = Hosted.create(stack, plan="single")
        [first] = until(lambda: [backup for backup in backups_of(hosted) if backup["proven_at"]], timeout=180)
        assert (first["occasion"], first["kept_until"]) == ("scheduled", None)
        specimens.fill(hosted.uri)
        wanted = specimens.describe(hosted.uri)

        assert "final backup is kept until" in hosted.delete()["reason"]
        last, _ = backups_of(hosted)
        kept_for = datetime.fromisoformat(last["kept_until"]) - datetime.now(UTC)
        assert (last["occasion"], round(kept_for / timedelta(days=1))) == ("before_delete", 3)
        with made_by(hosted, "restore", backup=last["id"]) as restored:
            assert specimens.describe(restored.uri) == wanted

        stored = s3.bucket / "fleet" / hosted.id / "backups" / first["id"]
        assert (stored.exists(), stored_files(stack, "*")) == (True, [])
        assert stack.api.delete(f"backups/{first['id']}/").status_code == 204
        until(lambda: not stored.exists() and not work_left(stack))


@pytest.mark.slow
def test_a_download_loads_with_plain_mongorestore_and_holds_no_user(host, stack, tmp_path):
    source = host("8.0.23", members=[{}])
    specimens.fill(source.uri)
    with data_of(source) as data:
        data.large.insert_many({"_id": n, "bytes": bytes(2**20)} for n in range(40))
    backup = back_up(source)["id"]
    assert source.api.get(f"backups/{backup}/download/").json()["code"] == "not_prepared"
    succeeded(stack, source.api.post(f"backups/{backup}/prepare-download/"))
    archive = source.api.get(f"backups/{backup}/download/", headers={"Accept": "application/gzip"}).content
    assert hashlib.sha256(archive).hexdigest() == backups_of(source)[0]["download"]["sha256"]

    (tmp_path / "download").write_bytes(archive)
    tool = dumps.build_of(Home(stack.home)).link / "bin" / "mongorestore"
    options = ["--gzip", f"--archive={tmp_path / 'download'}", "--bypassDocumentValidation"]
    with PlainSet(shared_mongod("8.0.23"), None) as laptop:
        uri = f"mongodb://{laptop.members[0].address}/"
        subprocess.run([tool, uri, *options], check=True, timeout=300)
        assert laptop.client().admin["system.users"].count_documents({}) == 0
        loaded, wanted = specimens.describe(uri + data.name), specimens.describe(source.uri)
    assert loaded.keys() == wanted.keys()
    assert [name for name in wanted if loaded[name]["documents"] != wanted[name]["documents"]] == []


@pytest.mark.slow
def test_a_deleted_set_is_restored_from_its_last_backup_even_if_it_was_down():
    with Stack(BRISK | {"CHANGEOVER_LAST_BACKUP_DAYS": 3}) as stack:
        hosted = Hosted.create(stack)
        with data_of(hosted) as data:
            data.things.insert_many({"_id": n} for n in range(100))
        for server in hosted.servers:
            server.kill()
        assert hosted.delete()["state"] == "succeeded"
        with (
            made_by(hosted, "restore", backup=backups_of(hosted)[0]["id"]) as restored,
            data_of(restored) as data,
        ):
            assert data.things.count_documents({}) == 100


@pytest.mark.slow
def test_without_its_store_a_backup_fails_and_alerts_and_no_finalize_or_delete_goes_ahead():
    with s3_server() as s3, Stack(BRISK | s3.env | {"CHANGEOVER_LAST_BACKUP_DAYS": 3}) as stack:
        hosted = Hosted.create(stack, plan="single")
        with data_of(hosted) as data:
            data.things.insert_one({"_id": 1})
        assert hosted.change("8.0.23")["state"] == "succeeded"
        s3.stop()
        assert stack.wait(stack.api.post(f"databases/{hosted.id}/backups/"))["state"] == "failed"
        until(
            lambda: [a for a in stack.api.get("alerts/").json()["results"] if a["kind"] == "operation_failed"]
        )
        assert "The backup before the change failed" in hosted.run("finalize-version")["reason"]
        assert (hosted.primary.fcv, backups_of(hosted)) == ("7.0", [])
        assert "Nothing was removed" in hosted.delete()["reason"]

        s3.start()
        assert hosted.delete()["state"] == "succeeded"
        with (
            made_by(hosted, "restore", backup=backups_of(hosted)[0]["id"]) as restored,
            data_of(restored) as data,
        ):
            assert data.things.distinct("_id") == [1]


@pytest.mark.slow
def test_a_last_backup_that_does_not_open_removes_nothing_until_it_is_declined():
    with Stack(BRISK | {"CHANGEOVER_LAST_BACKUP_DAYS": 3}) as stack:
        hosted = Hosted.create(stack, plan="single")
        files = hosted.primary.folder / "data"
        stack.down()
        (files / "WiredTiger.turtle").write_text("damaged")
        stack.start()
        assert "MongoDB could not open the files" in hosted.delete()["reason"]
        assert (files.exists(), backups_of(hosted)) == (True, [])
        succeeded(stack, stack.api.delete(f"databases/{hosted.id}/?backup=false"))
        assert not files.exists()
