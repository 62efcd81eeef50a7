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
from controlplane import preconditions
from controlplane.encryption import require_right_key
from controlplane.refusals import Refusal
from controlplane.schema_state import is_migrated
from controlplane.state import backup
from provisioning.domain.text import counted
from provisioning.models import Host
from provisioning.runtime import certificates


class Command(BaseCommand):
    help = "Writes the control plane's SQL and keys to one file, also while it runs. It holds every secret."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="a new file, a folder to put one in, or - for standard output")

    def handle(self, *, file: str, **options: Any) -> None:
        # It then removes its drafts, which hold the keys.
        interrupt_on_stop_signals()
        if settings.IS_AGENT:
            raise Refusal("agent_home", "This is an agent's home. Back up where `changeover up` runs.")
        if file == "-" and sys.stdout.isatty():
            raise Refusal("is_terminal", "An archive is not for a terminal. Give a file, or pipe it on.")
        preconditions.require_sql()
        path = Path(file).expanduser()
        if path.is_dir() or file.endswith("/"):
            path /= f"changeover-{timezone.now():%Y%m%d-%H%M%S}.tar.gz"
        place = "standard output" if file == "-" else str(path)
        try:
            backup.require_own_schema("back up")
            _create_ca()
            with nullcontext(sys.stdout.buffer) if file == "-" else backup.new_file(path) as target:
                manifest = backup.back_up(target)
                target.flush()
        except OSError as error:
            raise Refusal("cannot_write", f"Cannot write the archive to {place}: {error.strerror}.") from None
        except DatabaseError as error:
            raise Refusal("sql_unusable", f"Cannot read the SQL database: {error}") from None
        rows = counted(sum(table.rows for table in manifest.tables.values()), "row")
        said = f"Wrote {rows} and the keys to {place}. It opens every database, so guard it."
        print(said, file=sys.stderr if file == "-" else self.stdout)


def _create_ca() -> None:
    """Creates the CA now. One made later would be lost in a restore, and its successor not trusted."""
    if is_migrated() and Host.objects.filter(pk=settings.HOST_ID).exists():
        require_right_key()
        certificates.own_root()
