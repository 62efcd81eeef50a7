from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from changeover_cli import key_option
from controlplane.encryption import require_right_key
from controlplane.preconditions import require_sql
from controlplane.schema_state import require_migrated
from provisioning.backups import key
from provisioning.recovery import kept_key


class Command(BaseCommand):
    help = "Prints the key that opens every backup and archive. Keep a copy away from this machine."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--confirm",
            metavar="FILE",
            nargs="?",
            const="-",
            help="check the copy that you keep, from a file or from standard input",
        )

    def handle(self, *, confirm: str | None, **options: Any) -> None:
        require_sql()
        require_migrated()
        require_right_key()
        if confirm is None:
            self.stdout.write(key.ensure())
            return
        kept_key.confirm(key_option.read(confirm))
        self.stdout.write(
            "That is the backup key. `changeover recover` needs only this key and the backup store."
        )
