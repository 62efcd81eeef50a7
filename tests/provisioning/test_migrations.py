"""What an earlier release stored, after `changeover up`'s migration."""

import pytest

from tests.support.stack import Stack

pytestmark = [pytest.mark.real, pytest.mark.slow]

STORE = """
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
models = MigrationExecutor(connection).migrate([("provisioning", "0002_shipped_catalogue")]).apps
team = models.get_model("accounts", "Team").objects.create(name="team")
def make(model, **fields):
    return models.get_model("provisioning", model).objects.create(team=team, **fields)
for name in ("live", "watched", "gone"):
    deployment = make("Deployment", managed=name != "watched")
    deleted_at = timezone.now() if name == "gone" else None
    database = make("Database", name=name, deployment=deployment, deleted_at=deleted_at)
    make("Operation", database=database, deployment=deployment, state="running")
"""
READ = """
from provisioning.models import BackupPolicy, Operation
print([(str(p), p.every_hours, bool(p.next_backup_at)) for p in BackupPolicy.objects.all()])
print(Operation.objects.active().on_members().count())
"""


def test_databases_from_before_backups_get_a_schedule_and_keep_their_operations():
    with Stack(autostart=False, versions=None) as stack:
        stack.manage("shell", "-v0", "-c", f"exec({STORE!r}, {{}})")
        stack.manage("migrate")
        assert stack.manage("shell", "-v0", "-c", READ).splitlines() == ["[('live', 24, True)]", "3"]
