"""What a database's Overview says of its health and its backups."""

from dataclasses import dataclass

from django import template

from provisioning.databases import health
from provisioning.models import Backup, BackupPolicy, Database

register = template.Library()
register.filter(health.migration_of)


@dataclass(frozen=True)
class Protection:
    newest: Backup | None
    policy: BackupPolicy | None
    is_late: bool


@register.simple_tag
def health_of(database: Database, alerts: int, is_critical: bool, has_no_data: bool) -> health.Health:
    """The template passes what `alerts` and `insights` know, since this app cannot import them."""
    return health.with_monitoring(database, alerts, is_critical, has_no_data)


@register.simple_tag
def protection_of(database: Database) -> Protection:
    policies = BackupPolicy.objects.filter(database=database)
    newest = database.backups.sound().only("consistent_at", "database").first()
    return Protection(newest, policies.first(), policies.late().exists())
