"""What the store's failures say about a backup."""

import gzip
import io
import os
import tarfile
from contextlib import ExitStack

import pytest
from django.core.files.storage import storages

from controlplane.home import Home
from controlplane.refusals import Refusal
from controlplane.settings import backups as backup_settings
from provisioning.drivers import data_files, store
from provisioning.drivers.mongod import Mongod
from provisioning.drivers.unix_users import UnixUser
from tests.support.servers import s3_server


def put_backup():
    return store.put_parts("shop", "archive.gz", io.BytesIO(b"data"), gzip.compress, print).sha256


def code_of_reading(sha256):
    with pytest.raises(Refusal) as raised:
        list(store.get_parts("shop", sha256))
    return raised.value.code


@pytest.fixture
def folder(settings, tmp_path):
    own = settings.STORAGES["backups"] | {"OPTIONS": {"location": tmp_path}}
    settings.STORAGES = settings.STORAGES | {"backups": own}
    return tmp_path / "shop"


@pytest.mark.parametrize("harm", [lambda part: part.write_bytes(b"other"), lambda part: part.unlink()])
def test_a_part_that_is_altered_or_gone_is_damage(folder, harm):
    sha256 = put_backup()
    harm(folder / "000000.archive.gz")
    assert code_of_reading(sha256) == "backup_damaged"


def test_one_bad_read_is_no_damage(folder, monkeypatch):
    sha256, backend = put_backup(), storages["backups"]

    def cut_short_once(name):
        patch.close()
        return io.BytesIO(b"")

    with ExitStack() as patch:
        patch.enter_context(monkeypatch.context()).setattr(backend, "open", cut_short_once)
        assert list(map(gzip.decompress, store.get_parts("shop", sha256))) == [b"data"]


@pytest.mark.real
def test_a_bucket_is_given_nothing_to_decompress_and_a_mistyped_one_is_no_damage(settings, monkeypatch):
    def use(bucket):
        for name, value in (s3.env | {"CHANGEOVER_BACKUP_BUCKET": bucket}).items():
            monkeypatch.setenv(name, value)
        settings.STORAGES = settings.STORAGES | {"backups": backup_settings._store()}

    with s3_server() as s3:
        use("backups/fleet")
        sha256 = put_backup()
        assert storages["backups"].bucket.Object("fleet/shop/000000.archive.gz").content_encoding is None
        for mistyped in ("bakcups/fleet", "backups/felet"):
            use(mistyped)
            assert code_of_reading(sha256) == "backup_missing"


def test_the_parts_of_a_backup_in_format_1_unpack(folder, tmp_path):
    data, tar = os.urandom(2**20) * 20, io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        (entry := tarfile.TarInfo("journal/file")).size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    stored = store.put_parts("shop", "tar.zst", io.BytesIO(tar.getvalue()), store.compress, print)
    (home := Home(tmp_path / "home")).create()
    server = Mongod(home, "restored", UnixUser(os.geteuid(), os.getegid()))
    data_files.unpack(store.get_parts("shop", stored.sha256), server, print)
    assert (len(list(folder.glob("*.zst"))), (server.data / "journal/file").read_bytes() == data) == (2, True)
