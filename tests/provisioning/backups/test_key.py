"""The backup key, and what it does to the objects in the store."""

import pytest

from controlplane import backup_key
from controlplane.home import Home
from controlplane.refusals import Refusal
from provisioning.backups import descriptions, key
from provisioning.drivers import store
from provisioning.models import Backup
from tests.support.rows.databases import make_backup, make_database


@pytest.fixture
def home(settings, tmp_path, db):
    settings.HOME = Home(tmp_path)
    settings.HOME.create()
    own = settings.STORAGES["backups"] | {"OPTIONS": {"location": settings.HOME.backups}}
    settings.STORAGES = settings.STORAGES | {"backups": own}
    return settings.HOME


def test_a_home_without_the_key_gets_it_from_sql(home):
    made = key.ensure()
    home.backup_key.unlink()
    assert (key.ensure(), backup_key.read(home), home.backup_key.stat().st_mode & 0o777) == (
        made,
        made,
        0o600,
    )


def test_sql_without_a_key_takes_the_homes(home):
    home.backup_key.write_text(own := backup_key.generate())
    assert key.ensure() == own


def test_another_key_in_the_home_is_set_aside_and_not_lost(home):
    made = key.ensure()
    home.backup_key.write_text(other := backup_key.generate())
    assert key.ensure() == backup_key.read(home) == made
    assert [path.read_text().strip() for path in home.private.glob("backup.replaced-*")] == [other]


def test_an_object_is_unreadable_without_the_key(home):
    key.ensure()
    stored = store.put("slice.age", b"a customer's words")
    assert b"customer" not in (home.backups / "slice.age").read_bytes()
    assert store.get("slice.age", stored.sha256) == store.read("slice.age") == b"a customer's words"
    home.backup_key.write_text(backup_key.generate())
    with pytest.raises(Refusal, match="another key"):
        store.get("slice.age", stored.sha256)


def test_an_object_that_is_stored_twice_keeps_its_checksum_and_one_that_is_cut_short_is_damaged(home):
    key.ensure()
    first, _ = (store.put("slice.age", b"entries") for _ in range(2))
    assert store.get("slice.age", first.sha256) == b"entries"
    (home.backups / "slice.age").write_bytes((home.backups / "slice.age").read_bytes()[:-1])
    with pytest.raises(Refusal) as raised:
        store.get("slice.age", first.sha256)
    assert raised.value.code == "backup_damaged"


def test_a_description_gives_the_row_back(home, team):
    key.ensure()
    backup = make_backup(make_database(team), repository="r", sha256="ab", collections={"orders": ["_id_"]})
    descriptions.write(backup)
    read = descriptions.read(backup.folder)
    kept = [field.attname for field in Backup._meta.concrete_fields if field.name != "state"]
    assert [getattr(read, name) for name in kept] == [getattr(backup, name) for name in kept]
