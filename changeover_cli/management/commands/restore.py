import sys
import tempfile
from argparse import ArgumentParser
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import transaction

from changeover_cli import key_option, restoring
from changeover_cli.signals import interrupt_on_stop_signals
from controlplane import key_rotation, preconditions
from controlplane.encryption import require_right_key
from controlplane.instance_lock import lock_home
from controlplane.refusals import Refusal
from controlplane.schema_state import ensure_migrated
from controlplane.state import archive, backup
from controlplane.state.archive import Contents, Manifest
from provisioning.recovery import services


class Command(BaseCommand):
    help = "Brings the control plane back from what `changeover backup` wrote. Databases keep serving."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("file", nargs="?", help="the archive, or - for standard input")
        source.add_argument(
            "--in-place", action="store_true", help="use after restoring the metadata database by other means"
        )
        how = parser.add_mutually_exclusive_group()
        how.add_argument("--check", action="store_true", help="only verify the archive")
        how.add_argument(
            "--replace", action="store_true", help="replace an existing metadata database and keys"
        )
        key_option.add_to(parser)
        parser.add_argument(
            "--sqlite", action="store_true", help="restore an archive of PostgreSQL into SQLite"
        )

    def handle(self, *, file: str | None, key: str | None, check: bool, **options: Any) -> None:
        # It then removes its drafts, which hold the keys.
        interrupt_on_stop_signals()
        if file == key == "-":
            raise Refusal("one_input", "Standard input cannot be both the archive and the key.")
        given = key_option.read(key) if key else ""
        if check:
            return self._check(file, given)
        preconditions.require_no_agent()
        lock_home(settings.HOME)
        if file is None:
            self._in_place()
        else:
            choices = restoring.Choices(given, options["replace"], options["sqlite"])
            with key_rotation.keys_locked(), archive.workspace(settings.HOME.private) as contents:
                restoring.load(contents, _read(file, contents, given), choices, self.stdout.write)
        restoring.settle(given, self.stdout.write)
        if any(not services.can_serve(database) for database in services.damaged()):
            self.stdout.write(
                "`changeover recover` brings back the databases whose files are gone, and starts it."
            )
        self.stdout.write("Start it with `changeover up`.")
        return None

    def _check(self, file: str | None, key: str) -> None:
        if file is None:
            raise Refusal("no_archive", "--check needs an archive.")
        with tempfile.TemporaryDirectory(prefix="check-", dir=settings.HOME.private) as folder:
            manifest = _read(file, Contents(Path(folder)), key)
        self.stdout.write(f"The archive is intact, and its keys decrypt it: {restoring.described(manifest)}.")

    def _in_place(self) -> None:
        preconditions.require_sql()
        backup.require_own_schema("restore in place")
        ensure_migrated()
        require_right_key()
        with transaction.atomic():
            notes = restoring.distrust_rows()
        for line in notes:
            self.stdout.write(line)


def _read(file: str, contents: Contents, key: str) -> Manifest:
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).expanduser().open("rb") as source:
            return restoring.read(source, contents, key)
    except OSError as error:
        raise Refusal("cannot_read", f"Cannot unpack {file}: {error.strerror}.") from None
