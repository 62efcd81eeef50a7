from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from filelock import FileLock, Timeout
from pymongo.errors import PyMongoError

from changeover_cli.signals import interrupt_on_stop_signals
from controlplane.refusals import Conflict
from insights.demo import tour

# Time to log in and open the pages.
CHANGE_AFTER_SECONDS = 20


class Command(BaseCommand):
    help = "Creates a replica set with sample data, keeps it busy, and changes its version meanwhile."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--no-change", action="store_true", help="leave the version change to you")
        mode.add_argument("--once", action="store_true", help="change the version at once, and then stop")
        mode.add_argument("--remove", action="store_true", help="delete the demo's database, with no backup")

    def handle(self, *, no_change: bool, once: bool, remove: bool, **options: Any) -> None:
        interrupt_on_stop_signals()
        tour.require_control_plane()
        if remove:
            return tour.remove()
        try:
            with FileLock(settings.HOME.run / "demo.lock", timeout=0):
                return tour.show(None if no_change else 0 if once else CHANGE_AFTER_SECONDS, once)
        except Timeout:
            raise Conflict("demo_running", "A demo is running already. Stop it with Ctrl-C first.") from None
        except PyMongoError as error:
            cause = f"The demo could not load its sample data ({type(error).__name__}). Run the demo again."
            raise Conflict("demo_failed", cause) from None
