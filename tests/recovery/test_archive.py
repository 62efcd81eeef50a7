import gzip
import io
import json
import random
from pathlib import Path

import pytest

from controlplane import backup_key
from controlplane.refusals import Refusal
from controlplane.state import archive, backup
from controlplane.state.archive import Contents, Manifest, Table
from tests.support.archives import files_in, tar_of

ROWS = [[1, "caf\u00e9\n\u2028", None], [2, "", {"a": [1.5]}]]


@pytest.fixture
def packed(tmp_path):
    target = io.BytesIO()
    with archive.workspace(tmp_path) as contents:
        contents.put_keys({"host.id": "abc"})
        tables = {"things": Table(["id", "name", "data"], contents.put_rows("things", ROWS))}
        archive.pack(contents, Manifest("2031-03-04T09:40:00+00:00", [["app", "0001"]], tables), target)
    return target.getvalue()


def refusal(data, folder, key=""):
    with pytest.raises(Refusal) as raised:
        archive.unpack(io.BytesIO(data), Contents(folder), key)
    return raised.value.code


def test_what_is_packed_comes_back(packed, tmp_path):
    manifest = archive.unpack(io.BytesIO(packed), contents := Contents(tmp_path))
    assert (manifest.tables["things"].rows, manifest.moment.year) == (2, 2031)
    assert (list(contents.rows("things")), contents.keys) == (ROWS, {"host.id": "abc"})


def test_an_archive_that_is_cut_short_anywhere_is_refused(packed, tmp_path):
    assert {refusal(packed[:size], tmp_path) for size in range(2, len(packed), 7)} == {"damaged_archive"}
    assert refusal(packed[:-1], tmp_path) == "damaged_archive"


def test_no_flipped_bit_changes_what_is_read(packed, tmp_path):
    chance, refused = random.Random(9), 0
    whole = archive.unpack(io.BytesIO(packed), contents := Contents(tmp_path))
    for _ in range(200):
        altered = bytearray(packed)
        altered[chance.randrange(len(packed))] ^= 1 << chance.randrange(8)
        try:
            read = archive.unpack(io.BytesIO(altered), contents)
        except Refusal:
            refused += 1
        else:
            assert (read, list(contents.rows("things"))) == (whole, ROWS)
    assert refused > 180


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"SQLite format 3\0",
        gzip.compress(b"text"),
        tar_of({"a.txt": b"a"}),
        tar_of({"manifest.json": b"[]"}),
    ],
    ids=["empty", "sqlite", "gzip", "tar", "another manifest"],
)
def test_another_kind_of_file_is_called_foreign(data, tmp_path):
    assert refusal(data, tmp_path) == "foreign_archive"


@pytest.mark.parametrize("change", [{"things.jsonl": b"[3]\n"}, {"keys.json": None}, {"../outside": b"x"}])
def test_a_file_that_is_altered_missing_or_added_is_refused(packed, tmp_path, change):
    (inside := tmp_path / "inside").mkdir()
    files = {name: data for name, data in (files_in(packed) | change).items() if data}
    assert refusal(tar_of(files), inside) == "damaged_archive"
    assert list(tmp_path.iterdir()) == [inside]


def test_a_later_format_is_named_as_such(packed, tmp_path):
    later = json.dumps({"format": archive.FORMAT, "version": archive.VERSION + 1}).encode()
    assert refusal(tar_of(files_in(packed) | {"manifest.json": later}), tmp_path) == "later_release"


def test_a_file_appears_whole_and_private_or_not_at_all(tmp_path):
    path = tmp_path / "state.tar.gz"
    with pytest.raises(ZeroDivisionError), backup.new_file(path) as target:
        target.write(b"half" * (1 // 0))
    assert list(tmp_path.iterdir()) == []
    with backup.new_file(path) as target:
        target.write(b"whole")
    with pytest.raises(Refusal, match="is not overwritten"), backup.new_file(path):
        pass
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"whole", 0o600)


def test_an_encrypted_archive_tells_a_missing_key_from_a_wrong_one_and_from_damage(packed, tmp_path):
    sealed = backup_key.encrypt(key := backup_key.generate(), packed)
    archive.unpack(io.BytesIO(sealed), contents := Contents(tmp_path), key)
    assert list(contents.rows("things")) == ROWS
    assert refusal(sealed, tmp_path) == "backup_key_missing"
    assert refusal(sealed, tmp_path, backup_key.generate()) == "wrong_backup_key"
    assert {refusal(sealed[:size], tmp_path, key) for size in range(30, len(sealed), 7)} == {
        "damaged_archive"
    }


@pytest.mark.parametrize("size", [10, 200_000])
def test_a_full_disk_is_reported_however_little_is_encrypted(size):
    with Path("/dev/full").open("wb", buffering=0) as full, pytest.raises(OSError, match="No space left"):
        backup_key.encrypt_file(backup_key.generate(), io.BytesIO(bytes(size)), full)
