from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from controlplane.instance_lock import lock_home, stop_control_plane
from provisioning.hosts.local import stop_everything


class Command(BaseCommand):
    help = "Stops the control plane or agent, and every member on this host. The next start brings them back."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        if stop_control_plane(settings.HOME):
            self.stdout.write(f"Stopped the {'agent' if settings.IS_AGENT else 'control plane'}.")
        # No `up` may start members while they are being stopped.
        lock_home(settings.HOME)
        stop_everything(self.stdout.write)
        self.stdout.write(f"Changeover is down in {settings.HOME.root}.")
