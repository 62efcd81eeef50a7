"""The machines that members run on."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

from provisioning.domain.placement import LOOPBACK, LOOPBACK_PREFIX

QUEUE_PREFIX = "host."


def silent_before() -> datetime:
    return timezone.now() - timedelta(seconds=settings.HOST_SILENT_SECONDS)


class HostQuerySet(models.QuerySet["Host"]):
    def silent(self, before: datetime | None = None) -> "HostQuerySet":
        return self.filter(seen_at__lt=before or silent_before())

    def away(self, before: datetime | None = None) -> "HostQuerySet":
        """Returns the silent hosts, which get no work. Never this host, whose heartbeat may only be late."""
        return self.silent(before).exclude(pk=settings.HOST_ID)

    def addressed(self) -> "HostQuerySet":
        """Returns the hosts that other machines can reach. A trial on loopback has none."""
        return self.exclude(address__startswith=LOOPBACK_PREFIX)

    def awaiting_inventory(self) -> "HostQuerySet":
        """Returns the hosts that have yet to report their members after a restore, unless decommissioned."""
        return self.filter(awaits_inventory=True, written_off_at=None)

    def running_agents(self) -> "HostQuerySet":
        """Returns the agents that have not missed two heartbeats."""
        lately = timezone.now() - timedelta(seconds=settings.HOST_SILENT_SECONDS / 2 + 3)
        return self.filter(is_agent=True, seen_at__gt=lately)

    def closed(self, before: datetime | None = None) -> "HostQuerySet":
        """Returns the hosts that get no new members: those that are silent or draining."""
        return self.away(before) | self.filter(draining_since__isnull=False)


class Host(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    name = models.CharField(max_length=255)
    address = models.CharField(max_length=255, default=LOOPBACK, help_text="Where new members listen.")
    zone = models.CharField(
        max_length=64, blank=True, help_text="Hosts that can fail together have the same zone."
    )
    capacity_mb = models.PositiveIntegerField(null=True, help_text="Memory for members. Null means no limit.")
    system = models.CharField(
        max_length=60, blank=True, db_default="", default="", help_text="Chooses its official builds."
    )
    is_agent = models.BooleanField(default=False, help_text="False where `changeover up` runs.")
    # Empty while it keeps backups on local disk.
    backup_store = models.CharField(max_length=600, blank=True)
    # Lets a machine that joins tell whether it has the installation's keys.
    keys_digest = models.CharField(max_length=64, blank=True)
    seen_at = models.DateTimeField(null=True, help_text="When it last sent a heartbeat.")
    draining_since = models.DateTimeField(null=True)
    written_off_at = models.DateTimeField(null=True, help_text="When an operator decommissioned it.")
    restored_at = models.DateTimeField(null=True, help_text="When a backup last brought this row back.")
    awaits_inventory = models.BooleanField(
        default=False, db_default=False, help_text="Its members' rows may be older than their files."
    )

    objects = HostQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def event_fields(self) -> dict[str, Any]:
        return {"data": {"host": self.pk}}

    @property
    def queue(self) -> str:
        return f"{QUEUE_PREFIX}{self.id}"

    @property
    def is_silent(self) -> bool:
        return self.seen_at is not None and self.seen_at < silent_before()

    @property
    def is_away(self) -> bool:
        return self.is_silent and self.pk != settings.HOST_ID

    @property
    def state(self) -> str:
        if self.written_off_at:
            return "written_off"
        if self.is_silent:
            return "silent"
        return "draining" if self.draining_since else "active"
