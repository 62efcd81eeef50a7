from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from filelock import FileLock

from controlplane.preconditions import require_database_url
from controlplane.refusals import Refusal


def ensure_migrated() -> None:
    """Brings SQL up to date, silently. Commands that start together take turns."""
    require_database_url()
    with FileLock(settings.HOME.run / "migrate.lock"):
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
        call_command("createcachetable", verbosity=0)


def is_migrated() -> bool:
    loader = MigrationLoader(connection)
    return set(loader.graph.nodes) == set(loader.applied_migrations)


def require_migrated() -> None:
    if not is_migrated():
        cause = "The metadata database is empty, or belongs to another release of Changeover."
        raise Refusal("other_release", f"{cause} Run `changeover up` first, or check DATABASE_URL.")
