import sys
from argparse import ArgumentParser
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import DatabaseError
from django.utils import timezone

from changeover_cli.signals import interrupt_on_stop_signals
from controlplane import backup_key, preconditions
from controlplane.encryption import require_right_key
from controlplane.refusals import Refusal
from controlplane.schema_state import is_migrated, require_migrated
from controlplane.state import backup
from provisioning.backups import key, locations
from provisioning.domain.text import counted
from provisioning.models import Host
from provisioning.recovery import kept_key, uploads
from provisioning.runtime import certificates


class Command(BaseCommand):
    help = "Writes the metadata database and the keys to one encrypted file. Changeover can keep running."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        target = parser.add_mutually_exclusive_group(required=True)
        target.add_argument(
            "file", nargs="?", help="a new file, a folder to put one in, or - for standard output"
        )
        target.add_argument(
            "--to-store", action="store_true", help="to the backup store, as `up` does by itself"
        )
        parser.add_argument(
            "--unencrypted", action="store_true", help="do not encrypt it with the backup key"
        )

    def handle(self, *, file: str | None, unencrypted: bool, **options: Any) -> None:
        # It then removes its drafts, which hold the keys.
        interrupt_on_stop_signals()
        if settings.IS_AGENT:
            raise Refusal("agent_home", "This is an agent's home folder. Back up where `changeover up` runs.")
        if file == "-" and sys.stdout.isatty():
            raise Refusal(
                "is_terminal", "An archive cannot be written to a terminal. Give a file, or pipe the output."
            )
        preconditions.require_sql()
        if file is None:
            return self._to_store(unencrypted)
        path = Path(file).expanduser()
        if path.is_dir() or file.endswith("/"):
            path /= f"changeover-{timezone.now():%Y%m%d-%H%M%S}.tar.gz{'' if unencrypted else '.age'}"
        place = "standard output" if file == "-" else str(path)
        try:
            backup.require_own_schema("back up")
            _create_ca()
            secret = "" if unencrypted else _backup_key()
            with nullcontext(sys.stdout.buffer) if file == "-" else backup.new_file(path) as target:
                manifest = backup.back_up(target, secret)
                target.flush()
        except OSError as error:
            raise Refusal("cannot_write", f"Cannot write the archive to {place}: {error.strerror}.") from None
        except DatabaseError as error:
            raise Refusal("sql_unusable", f"Cannot read the metadata database: {error}") from None
        said = f"Wrote {counted(manifest.rows, 'row')} and the keys to {place}. {_protection(unencrypted)}"
        return print(said, file=sys.stderr if file == "-" else self.stdout)

    def _to_store(self, unencrypted: bool) -> None:
        if unencrypted:
            raise Refusal("always_encrypted", "An archive in the store is always encrypted.")
        require_migrated()
        require_right_key()
        rows = counted(uploads.upload_now().rows, "row")
        self.stdout.write(f"Wrote {rows} and the keys to {locations.place()}. {_protection(False)}")


def _backup_key() -> str:
    if is_migrated():
        require_right_key()
        return key.ensure()
    # SQL may have no table for it yet. `up` takes it from the home.
    if not backup_key.is_valid(backup_key.read(settings.HOME)):
        backup_key.keep(settings.HOME, backup_key.generate())
    return backup_key.read(settings.HOME)


def _protection(unencrypted: bool) -> str:
    if unencrypted:
        return "It is not encrypted, and holds every database's passwords, so keep it safe."
    if is_migrated():
        return f"Only the backup key opens it. {kept_key.ADVICE if kept_key.is_unkept() else ''}".strip()
    return f"Only the backup key opens it. Keep a copy of {settings.HOME.backup_key} away from this machine."


def _create_ca() -> None:
    """Creates the CA now. One made later would be lost in a restore, and its successor not trusted."""
    if is_migrated() and Host.objects.filter(pk=settings.HOST_ID).exists():
        require_right_key()
        certificates.own_root()
