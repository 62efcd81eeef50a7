from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from controlplane.instance_lock import lock_home
from provisioning.domain.text import counted
from provisioning.hosts.local import upload_backups


class Command(BaseCommand):
    help = "Copies the backups on local disk to CHANGEOVER_BACKUP_BUCKET. Stop `up` or `agent` first."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        lock_home(settings.HOME)
        files = counted(upload_backups(), "file")
        self.stdout.write(f"Copied and read back {files}. You can now remove {settings.HOME.backups}.")
