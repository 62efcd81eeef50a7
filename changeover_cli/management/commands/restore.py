import sys
import tempfile
from argparse import ArgumentParser
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import DatabaseError, connection, transaction

from changeover_cli.signals import interrupt_on_stop_signals
from controlplane import key_rotation as rekeying
from controlplane import preconditions
from controlplane.encryption import require_right_key
from controlplane.instance_lock import lock_home
from controlplane.refusals import Refusal
from controlplane.schema_state import ensure_migrated
from controlplane.state import archive, backup, restore, tables
from controlplane.state.archive import Contents, Manifest
from fleet.campaigns import controls
from fleet.heroku import resources
from provisioning.domain.moments import shown
from provisioning.domain.text import counted
from provisioning.hosts import after_restore, inventory, key_rotation
from provisioning.hosts.local import prepare_home


class Command(BaseCommand):
    help = "Brings the control plane back from what `changeover backup` wrote. Databases keep serving."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("file", nargs="?", help="the archive, or - for standard input")
        source.add_argument(
            "--in-place", action="store_true", help="you have put back an older copy of SQL by other means"
        )
        how = parser.add_mutually_exclusive_group()
        how.add_argument("--check", action="store_true", help="only verify the archive")
        how.add_argument("--replace", action="store_true", help="also where SQL or other keys exist")
        parser.add_argument(
            "--sqlite", action="store_true", help="restore an archive of PostgreSQL into SQLite"
        )

    def handle(self, *, file: str | None, check: bool, replace: bool, sqlite: bool, **options: Any) -> None:
        # It then removes its drafts, which hold the keys.
        interrupt_on_stop_signals()
        if check:
            return self._check(file)
        preconditions.require_no_agent()
        lock_home(settings.HOME)
        notes = self._in_place() if file is None else self._from_archive(file, replace, sqlite)
        preconditions.note_kind_of_sql()
        prepare_home()
        for line in (*notes, *inventory.take_if_due()):
            self.stdout.write(line)
        self.stdout.write("Start it with `changeover up`.")
        return None

    def _check(self, file: str | None) -> None:
        if file is None:
            raise Refusal("no_archive", "--check needs an archive.")
        with tempfile.TemporaryDirectory(prefix="check-", dir=settings.HOME.private) as folder:
            manifest = _read(file, Contents(Path(folder)))
        self.stdout.write(f"The archive is whole, and its keys open it: {_described(manifest)}.")

    def _in_place(self) -> list[str]:
        preconditions.require_sql()
        backup.require_own_schema("restore in place")
        ensure_migrated()
        require_right_key()
        with transaction.atomic():
            return _distrust_rows()

    def _from_archive(self, file: str, replace: bool, sqlite: bool) -> list[str]:
        with rekeying.keys_locked(), archive.workspace(settings.HOME.private) as contents:
            manifest = _read(file, contents)
            _require_intended_sql(manifest, sqlite)
            if replace:
                # SQL may be empty or damaged.
                with suppress(DatabaseError):
                    key_rotation.require_no_running_agent("SQL cannot be replaced under it.")
            try:
                if kept := restore.set_aside(contents.keys, replace):
                    self.stdout.write(f"What was here is kept in {kept}.")
                with restore.restoring(contents, manifest):
                    notes = _distrust_rows()
            except OSError as error:
                cause = f"Cannot write to {settings.HOME.private}: {error.strerror}."
                raise Refusal("cannot_write", f"{cause} Nothing was restored.") from None
        ensure_migrated()
        target = f"{connection.display_name} ({connection.settings_dict['NAME']})"
        return [f"Restored {_described(manifest)}, into {target}.", *notes]


def _read(file: str, contents: Contents) -> Manifest:
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).expanduser().open("rb") as source:
            manifest = archive.unpack(source, contents)
    except OSError as error:
        raise Refusal("cannot_read", f"Cannot unpack {file}: {error.strerror}.") from None
    tables.require_known(manifest)
    if not tables.opens(contents, manifest):
        raise Refusal("damaged_archive", "The archive's keys do not open its secrets. Use another one.")
    return manifest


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


def _described(manifest: Manifest) -> str:
    rows = counted(sum(table.rows for table in manifest.tables.values()), "row")
    return f"{rows} and the keys, as of {shown(manifest.moment)}"


def _distrust_rows() -> list[str]:
    notes = after_restore.cancel_stale_work()
    halted = controls.halt_all(
        "The control plane was restored from a backup. Resume it if it is still wanted."
    )
    resources.review_all()
    return [*notes, *(f"Halted: {campaign}." for campaign in halted)]
