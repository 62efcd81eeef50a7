from django.conf import settings
from django.core.management import call_command
from filelock import FileLock


def ensure_migrated() -> None:
    """Brings SQL up to date, silently. Commands that start together take turns."""
    with FileLock(settings.HOME.run / "migrate.lock"):
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
        call_command("createcachetable", verbosity=0)
