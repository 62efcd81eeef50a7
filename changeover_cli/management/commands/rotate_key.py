from typing import Any

from django.core.management import BaseCommand

from controlplane import preconditions
from controlplane.encryption import retired_keys, retired_keys_file
from controlplane.schema_state import require_migrated
from provisioning.domain.text import counted
from provisioning.hosts import key_rotation
from provisioning.models import Host


class Command(BaseCommand):
    help = (
        "Replaces the key that encrypts stored secrets. Stop the agents first. If interrupted, run it again."
    )
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        preconditions.require_no_agent()
        preconditions.require_sql()
        require_migrated()
        self.stdout.write(f"Encrypted {counted(key_rotation.rotate(), 'secret')} with a new key.")
        if retired_keys():
            self.stdout.write(f"The old key stays in {retired_keys_file()} until the next `changeover up`.")
        if Host.objects.filter(is_agent=True).exists():
            self.stdout.write("Start each agent with --keys, and what `changeover keys` prints now.")
        self.stdout.write(
            "Run `changeover backup` now. Earlier archives hold the old key, and still restore."
        )
