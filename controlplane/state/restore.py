"""Putting an archive in the place of a home's keys and SQL. Call these with the home occupied."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection
from django.utils import timezone

from controlplane.accounts import record
from controlplane.files import flush_to_disk, write_atomically
from controlplane.preconditions import require_sql
from controlplane.refusals import Conflict, Refusal
from controlplane.state import archive, backup, tables
from controlplane.state.archive import Contents, Manifest
from controlplane.supervisor import record_of


def set_aside(keys: Mapping[str, str], may_replace: bool) -> Path | None:
    """Sets aside the home's present state, and returns the folder that keeps it."""
    is_damaged = tables.is_damaged_sqlite()
    if not is_damaged:
        require_sql()
    has_rows = is_damaged or bool(tables.applied_migrations())
    # Any command makes keys in a home that has none, so only those that have served count.
    has_keys = record_of(settings.HOME.run, "operations").exists() and backup.keys_in_home() != keys
    if not (has_rows or has_keys):
        return None
    if not may_replace:
        what = (
            "The metadata database is not empty"
            if has_rows
            else f"{settings.HOME.root} has other keys in use"
        )
        raise Conflict(
            "state_exists",
            f"{what}. Check CHANGEOVER_HOME and DATABASE_URL. To put the archive in its place, add "
            "--replace, which keeps a copy of what is there.",
        )
    is_unreadable = is_damaged or bool(tables.unknown_among(tables.applied_migrations()))
    if is_unreadable and connection.vendor != "sqlite":
        cause = "A later release has migrated the metadata database, so no copy of it can be kept."
        raise Conflict("other_release", f"{cause} Give an empty one as DATABASE_URL.")
    prefix = f"replaced-{timezone.now():%Y%m%d-%H%M%S}-"
    kept = Path(tempfile.mkdtemp(prefix=prefix, dir=settings.HOME.private))
    _write_keys(kept, backup.keys_in_home())
    if is_unreadable:
        connection.close()
        file = Path(connection.settings_dict["NAME"])
        for part in filter(Path.exists, (Path(f"{file}{suffix}") for suffix in ("-wal", "-shm", ""))):
            shutil.move(part, kept)
    elif has_rows:
        _keep_archive(kept)
        record.catch_up()
    flush_to_disk(kept.parent)
    return kept


def _keep_archive(folder: Path) -> None:
    """Archives the present state even if the keys do not open it: their loss may be why one restores."""
    with archive.workspace(folder) as contents, backup.new_file(folder / "changeover.tar.gz") as target:
        manifest = tables.dump(contents)
        contents.put_keys(backup.keys_in_home())
        archive.pack(contents, manifest, target)


@contextmanager
def restoring(contents: Contents, manifest: Manifest) -> Iterator[None]:
    """Restores keys and rows, which the block sees first. If it fails, keys and SQL are as they were."""
    earlier = backup.keys_in_home()
    try:
        # First, since a migration may have to read a secret.
        take_keys(contents.keys)
        with tables.loading(contents, manifest):
            yield
    except BaseException as error:
        take_keys(earlier)
        if isinstance(error, DatabaseError):
            cause = str(error).partition("\n")[0]
            raise Refusal(
                "restore_failed", f"The restore failed, and the metadata database is unchanged: {cause}"
            ) from None
        raise


def take_keys(keys: Mapping[str, str]) -> None:
    _write_keys(settings.HOME.private, keys)
    settings.SECRET_KEY, settings.HOST_ID = keys["secret.key"], keys["host.id"]


def _write_keys(folder: Path, keys: Mapping[str, str]) -> None:
    for name in backup.KEY_FILES:
        if name in keys:
            write_atomically(folder / name, keys[name], durable=True)
        else:
            (folder / name).unlink(missing_ok=True)
    flush_to_disk(folder)
