"""Restores the control plane from an archive, for `restore` and `recover`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from django.conf import settings
from django.db import DatabaseError, connection

from controlplane import backup_key, preconditions
from controlplane.accounts import record
from controlplane.refusals import Refusal
from controlplane.schema_state import ensure_migrated
from controlplane.state import archive, restore, tables
from controlplane.state.archive import Contents, Manifest
from controlplane.times.moments import shown
from fleet.campaigns import controls
from fleet.heroku import resources
from provisioning.backups import key, locations, relisting
from provisioning.domain.text import counted
from provisioning.hosts import after_restore, inventory, key_rotation
from provisioning.hosts.local import prepare_home
from provisioning.models import BackupKey
from provisioning.recovery import kept_key

Say = Callable[[str], None]


@dataclass(frozen=True)
class Choices:
    # Empty unless the operator gave one.
    key: str = ""
    replace: bool = False
    sqlite: bool = False
    keep_access: bool = False


def read(source: IO[bytes], contents: Contents, given_key: str) -> Manifest:
    own = backup_key.read(settings.HOME)
    manifest = archive.unpack(source, contents, given_key or (own if backup_key.is_valid(own) else ""))
    tables.require_known(manifest)
    if not tables.opens(contents, manifest):
        raise Refusal(
            "damaged_archive", "The archive's keys do not decrypt its secrets. Use another archive."
        )
    return manifest


def load(contents: Contents, manifest: Manifest, choices: Choices, say: Say) -> None:
    """Puts an unpacked archive in the place of SQL and the keys."""
    _require_intended_sql(manifest, choices.sqlite)
    if choices.replace:
        # SQL may be empty or damaged.
        with suppress(DatabaseError):
            key_rotation.require_no_running_agent("The metadata database cannot be replaced while it runs.")
    try:
        if kept := restore.set_aside(contents.keys, choices.replace):
            say(f"What was here is kept in {kept}.")
        with restore.restoring(contents, manifest):
            if choices.keep_access:
                record.catch_up()
            notes = distrust_rows()
    except OSError as error:
        cause = f"Cannot write to {settings.HOME.private}: {error.strerror}."
        raise Refusal("cannot_write", f"{cause} Nothing was restored.") from None
    ensure_migrated()
    target = f"{connection.display_name} ({connection.settings_dict['NAME']})"
    for line in (f"Restored {described(manifest)}, into {target}.", *notes):
        say(line)


def settle(given_key: str, say: Say, is_brief: bool = False) -> None:
    """Corrects restored rows from the store and from this host's folders. `is_brief` names no database."""
    preconditions.note_kind_of_sql()
    _take_backup_key(given_key)
    prepare_home()
    for line in inventory.take_if_due()[: 1 if is_brief else None]:
        say(line)
    try:
        with locations.refusing("Cannot list the backups"):
            notes = relisting.relist_all()
    except Refusal as refusal:
        notes = [f"{refusal} Once the store answers, run `changeover restore --in-place`."]
    for line in notes:
        say(line)


def _take_backup_key(given: str) -> None:
    """An archive from before there were backup keys has none, and then the given one or the home's stays."""
    if given:
        backup_key.keep(settings.HOME, given)
    if (BackupKey.objects.exists() or backup_key.read(settings.HOME)) and key.ensure() == given:
        kept_key.confirm(given)


def _require_intended_sql(manifest: Manifest, wants_sqlite: bool) -> None:
    if wants_sqlite and connection.vendor != "sqlite":
        raise Refusal(
            "not_sqlite", "DATABASE_URL names a PostgreSQL database. Unset it, or leave out --sqlite."
        )
    if wants_sqlite:
        settings.DATABASE_URL = f"sqlite:///{connection.settings_dict['NAME']}"
    elif manifest.sql == "postgresql" and not settings.DATABASE_URL:
        cause = "The archive was taken from PostgreSQL, and DATABASE_URL is not set."
        raise Refusal("database_url_missing", f"{cause} Set it, or add --sqlite to move to SQLite.")


def described(manifest: Manifest) -> str:
    return f"{counted(manifest.rows, 'row')} and the keys, as of {shown(manifest.moment)}"


def distrust_rows() -> list[str]:
    notes = after_restore.cancel_stale_work()
    halted = controls.halt_all(
        "The control plane was restored from a backup. Resume this campaign if it is still wanted."
    )
    resources.review_all()
    return [*notes, *(f"Halted: {campaign}." for campaign in halted)]
