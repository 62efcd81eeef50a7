"""restic repositories in the store: what they keep, and what their failures say about a backup."""

import os
import random
import signal
import subprocess

import pytest

from controlplane import backup_key
from controlplane.refusals import Refusal
from controlplane.settings import backups as backup_settings
from provisioning.drivers import repository, store
from provisioning.drivers.repository import Repository
from tests.support.backup_bench import use_own_home
from tests.support.servers import s3_server
from tests.support.waiting import until

pytestmark = pytest.mark.real
slow = pytest.mark.slow
SECRET = b"a customer's words " * 50
DATA = SECRET + random.Random(1).randbytes(40 * 2**20)


@pytest.fixture
def place(settings, tmp_path):
    return Repository(use_own_home(settings, tmp_path), "shop/repositories/one")


def save(place, tag, data):
    with place.saving(tag, data[:100]) as intake:
        intake.write(data[100:])
        return intake.commit()


def load(place, snapshot):
    return b"".join(place.load(snapshot.id))


def files_of(place, pattern="**/*"):
    return sorted(
        filter(os.path.isfile, (place.home.backups / place.folder).glob(pattern)), key=os.path.getsize
    )


def code_of_loading(place, snapshot):
    with pytest.raises(Refusal) as raised:
        load(place, snapshot)
    return raised.value.code


def test_unchanged_data_is_stored_once_encrypted_and_goes_with_its_last_snapshot(place):
    first, second = save(place, "first", DATA + DATA[::-1]), save(place, "second", DATA)
    assert second.added_bytes < first.added_bytes / 8
    assert not any(SECRET[:19] in path.read_bytes() for path in files_of(place))
    assert place.forget(["first"])
    assert (place.snapshots, load(place, second) == DATA) == ([second.id], True)
    assert sum(map(os.path.getsize, files_of(place))) < 1.1 * len(DATA)


@slow
def test_a_stream_that_is_given_up_leaves_no_snapshot_and_its_lock_stops_no_prune(place):
    kept = save(place, "kept", SECRET)
    with place.saving("given up", b"head") as intake:
        intake.write(DATA)
    assert (place.snapshots, place.forget(["kept"]), place.snapshots) == ([kept.id], True, [])


@slow
def test_nothing_is_pruned_while_it_is_read(place):
    snapshot = save(place, "one", DATA)
    reading = place.load(snapshot.id)
    begun = next(reading)
    assert not place.forget(["one"])
    assert begun + b"".join(reading) == DATA


@slow
@pytest.mark.parametrize("ending", [signal.SIGCONT, signal.SIGKILL])
def test_a_backup_waits_for_a_prune_also_for_one_that_is_killed(place, ending):
    save(place, "first", SECRET)
    env = store.restic_environment(place.folder) | {"RESTIC_PASSWORD_FILE": place.home.backup_key}
    program = repository.build_of(place.home).link / "bin" / "restic"
    with subprocess.Popen([program, "--no-cache", "prune"], env=env) as prune:
        until(lambda: files_of(place, "locks/" + "?" * 64), interval=0.001)
        prune.send_signal(signal.SIGSTOP)

        def end_it(doing):
            prune.send_signal(ending)
            prune.wait()

        waiting = Repository(place.home, place.folder, end_it)
        assert load(place, save(waiting, "second", SECRET)) == SECRET
        assert prune.returncode is not None


def flip_a_bit(path):
    stored = bytearray(path.read_bytes())
    stored[len(stored) // 2] ^= 1
    path.write_bytes(stored)


@slow
@pytest.mark.parametrize("harm", [flip_a_bit, os.unlink, lambda path: os.truncate(path, 100)])
@pytest.mark.parametrize("part", ["data/*/*", "index/*", "snapshots/*"])
def test_a_file_that_is_altered_or_gone_is_damage(place, part, harm):
    snapshot = save(place, "one", DATA[: 2**20])
    harm(files_of(place, part)[-1])
    assert code_of_loading(place, snapshot) == "backup_damaged"


@slow
def test_another_key_is_no_damage(place):
    snapshot = save(place, "one", SECRET)
    place.home.backup_key.write_text(backup_key.generate())
    assert code_of_loading(place, snapshot) == "wrong_backup_key"


@slow
def test_a_bucket_that_is_mistyped_or_stops_answering_is_no_damage(place, settings, monkeypatch):
    def use(bucket):
        for name, value in (s3.env | {"CHANGEOVER_BACKUP_BUCKET": bucket}).items():
            monkeypatch.setenv(name, value)
        settings.STORAGES = settings.STORAGES | {"backups": backup_settings._store()}

    with s3_server() as s3:
        use("backups/fleet")
        snapshot = save(place, "one", DATA)
        assert load(place, snapshot) == DATA
        assert len(DATA) < store.size_of(place.folder) < 1.01 * len(DATA)
        harmed = Repository(place.home, "shop/repositories/two")
        lost = save(harmed, "one", DATA[: 2**20])
        store.remove_folder(f"{harmed.folder}/data")
        assert code_of_loading(harmed, lost) == "backup_damaged"
        use("bakcups/fleet")
        assert code_of_loading(place, snapshot) == "backup_missing"
        with pytest.raises(Exception, match="NoSuchBucket"):
            save(place, "two", SECRET)
        use("backups/fleet")
        monkeypatch.setattr(repository, "SILENCE_SECONDS", 5)
        with place.saving("three", b"head") as intake:
            s3.stop()
            with pytest.raises(OSError, match="no progress") as raised:  # noqa: PT012
                intake.write(os.urandom(2**25))
                intake.commit()
        assert s3.env["CHANGEOVER_BACKUP_ENDPOINT"].partition("//")[2] not in str(raised.value)
