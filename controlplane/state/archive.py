"""The file that `changeover backup` writes. docs/recovery.md describes it; later releases must read it."""

import gzip
import json
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime
from hashlib import file_digest
from pathlib import Path
from typing import IO, Any

import msgspec

from controlplane import backup_key
from controlplane.refusals import Refusal

FORMAT, VERSION = "changeover-control-plane", 1
MANIFEST = "manifest.json"
MOST_MANIFEST_BYTES = 2**20
ENCRYPTED = b"age-encryption.org/"


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: int


@dataclass(frozen=True)
class Manifest:
    taken_at: str
    # Those that had been applied, as [app, name]. They say what the tables looked like.
    migrations: list[list[str]]
    tables: dict[str, Table]
    sha256: dict[str, str] = field(default_factory=dict)
    # What it was taken from: "sqlite" or "postgresql". The first release did not say.
    sql: str = ""

    @property
    def moment(self) -> datetime:
        return datetime.fromisoformat(self.taken_at)

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())


@dataclass(frozen=True)
class Contents:
    """An archive's files, in a folder. Their names there have no slash, so none can lead out of it."""

    folder: Path

    def put_keys(self, keys: Mapping[str, str]) -> None:
        (self.folder / "keys.json").write_text(json.dumps(keys))

    @property
    def keys(self) -> dict[str, str]:
        """The archive's keys, by the name of their file in the home."""
        return json.loads((self.folder / "keys.json").read_text())

    def put_rows(self, table: str, rows: Iterable[list[Any]]) -> int:
        with (self.folder / f"{table}.jsonl").open("wb") as file:
            return sum(bool(file.write(msgspec.json.encode(row) + b"\n")) for row in rows)

    def rows(self, table: str) -> Iterator[list[Any]]:
        with (self.folder / f"{table}.jsonl").open("rb") as file:
            yield from map(json.loads, file)


@contextmanager
def workspace(parent: Path) -> Iterator[Contents]:
    """Yields a folder for an archive's files, and removes a killed command's keys. Call it under a lock."""
    for leftover in parent.glob("archive-*"):
        shutil.rmtree(leftover)
    with tempfile.TemporaryDirectory(prefix="archive-", dir=parent) as folder:
        yield Contents(Path(folder))


def pack(contents: Contents, manifest: Manifest, target: IO[bytes], key: str = "") -> None:
    """Writes the archive, encrypted with the backup key if one is given."""
    if not key:
        return _pack(contents, manifest, target)
    with tempfile.TemporaryFile(dir=contents.folder) as plain:
        _pack(contents, manifest, plain)
        plain.seek(0)
        return backup_key.encrypt_file(key, plain, target)


def _pack(contents: Contents, manifest: Manifest, target: IO[bytes]) -> None:
    files = sorted(contents.folder.iterdir())
    described = asdict(manifest) | {"sha256": {path.name: _sha256(path) for path in files}}
    first = contents.folder / MANIFEST
    first.write_text(json.dumps({"format": FORMAT, "version": VERSION} | described, indent=1))
    with gzip.GzipFile("", "wb", 3, target) as zipped, tarfile.open(fileobj=zipped, mode="w|") as tar:
        for path in (first, *files):
            path.chmod(0o600)
            tar.add(path, path.name)


def unpack(source: IO[bytes], contents: Contents, key: str = "") -> Manifest:
    """Unpacks an archive, encrypted or not, checks every file in it, and returns its manifest."""
    with (
        tempfile.TemporaryFile(dir=contents.folder) as given,
        tempfile.TemporaryFile(dir=contents.folder) as plain,
    ):
        # A pipe cannot be read again once its first bytes have told what it holds.
        shutil.copyfileobj(source, given)
        given.seek(0)
        is_encrypted = given.read(len(ENCRYPTED)) == ENCRYPTED
        given.seek(0)
        if is_encrypted:
            _decrypt(key, given, plain)
        return _unpack(plain if is_encrypted else given, contents)


def _decrypt(key: str, source: IO[bytes], target: IO[bytes]) -> None:
    if not key:
        cause = "The archive is encrypted, and this home folder has no backup key."
        raise Refusal("backup_key_missing", f"{cause} Give the copy that you kept with --key FILE.")
    try:
        backup_key.decrypt_file(key, source, target)
    except backup_key.OtherKey:
        cause = "The archive was encrypted with another key."
        raise Refusal(
            "wrong_backup_key", f"{cause} Give its installation's backup key with --key FILE."
        ) from None
    except backup_key.Altered:
        raise _damaged("it is cut short, or has been altered") from None
    target.seek(0)


def _unpack(source: IO[bytes], contents: Contents) -> Manifest:
    manifest = None
    try:
        with (
            gzip.GzipFile(fileobj=source, mode="rb") as zipped,
            tarfile.open(fileobj=zipped, mode="r|") as tar,
        ):
            for entry in tar:
                if not (file := entry.isfile() and tar.extractfile(entry)):
                    raise (
                        _damaged("it contains something other than regular files") if manifest else _foreign()
                    )
                if not manifest:
                    manifest = _manifest(entry.name, file)
                    continue
                if entry.name not in manifest.sha256 or "/" in entry.name:
                    raise _damaged(f"{entry.name[:100]!r} does not belong in it")
                with (contents.folder / entry.name).open("wb") as copy:
                    shutil.copyfileobj(file, copy)
            # gzip's own checksum, which also covers the manifest, is at the very end.
            while zipped.read(2**20):
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        is_cut_off = manifest or isinstance(error, EOFError | zlib.error)
        raise _damaged("it is cut short, or has been altered") if is_cut_off else _foreign() from None
    if not manifest:
        raise _foreign()
    _require_whole(contents, manifest)
    return manifest


def _manifest(name: str, file: IO[bytes]) -> Manifest:
    try:
        said = json.loads(file.read(MOST_MANIFEST_BYTES))
        if name != MANIFEST or said["format"] != FORMAT:
            raise _foreign()
    except (ValueError, KeyError, TypeError):
        raise _foreign() from None
    try:
        if said["version"] > VERSION:
            raise later_release()
        datetime.fromisoformat(said["taken_at"])
        tables = {table: Table(about["columns"], about["rows"]) for table, about in said["tables"].items()}
        migrations = [[app, migration] for app, migration in said["migrations"]]
        return Manifest(said["taken_at"], migrations, tables, dict(said["sha256"]), said.get("sql", ""))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise _damaged("its manifest is incomplete") from None


def _require_whole(contents: Contents, manifest: Manifest) -> None:
    for name in ("keys.json", *(f"{table}.jsonl" for table in manifest.tables)):
        if "/" in name or not (path := contents.folder / name).is_file():
            raise _damaged(f"it lacks {name}")
        if _sha256(path) != manifest.sha256.get(name):
            raise _damaged(f"{name} does not match its checksum")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def later_release() -> Refusal:
    cause = "The archive was written by a later release of Changeover."
    return Refusal("later_release", f"{cause} Install that one, or a newer one, and restore with it.")


def _foreign() -> Refusal:
    cause = "This is not an archive that `changeover backup` wrote."
    return Refusal("foreign_archive", f"{cause} If you encrypted it yourself, decrypt it first.")


def _damaged(how: str) -> Refusal:
    return Refusal("damaged_archive", f"The archive is damaged: {how}. Use another copy, or an earlier one.")
