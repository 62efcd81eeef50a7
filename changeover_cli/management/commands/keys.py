from typing import Any

from django.core.management import BaseCommand

from controlplane.keys import Keys
from controlplane.preconditions import require_sql
from provisioning.hosts.registration import require_keys_of_installation


class Command(BaseCommand):
    help = "Prints the installation's keys, for `changeover agent --keys`. They decrypt every stored secret."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        require_sql()
        keys = Keys.of_this_home()
        require_keys_of_installation(keys)
        self.stdout.write(keys.line)
