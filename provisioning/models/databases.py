"""Databases, which teams own and deployments serve."""

import copy
import uuid
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from controlplane.accounts.models import Team
from controlplane.times.names import NamedAsTyped
from provisioning.domain.limits import Restriction, Stop, explain
from provisioning.models.catalogue import Plan
from provisioning.models.deployments import PAUSE_STATES, Deployment, DeploymentState, Topology

if TYPE_CHECKING:
    from provisioning.models.logins import DatabaseUser


def quota_of(plan: Plan) -> int:
    return round(plan.storage_gb * 2**30)


class DatabaseQuerySet(models.QuerySet["Database"]):
    def live(self) -> "DatabaseQuerySet":
        return self.filter(deleted_at=None, is_scratch=False)

    def ready(self) -> "DatabaseQuerySet":
        return self.live().filter(
            deployment__state=DeploymentState.READY, sandbox_state=DeploymentState.READY
        )

    def sandboxes(self) -> "DatabaseQuerySet":
        return self.live().filter(is_sandbox=True)

    def customers(self) -> "DatabaseQuerySet":
        """Leaves out the rows that stand for shared deployments, and only hold sandboxes."""
        return self.exclude(is_sandbox=False, deployment__is_shared=True)


class Database(NamedAsTyped, models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="databases")
    name = models.CharField(max_length=64)
    namespace = models.CharField(max_length=64, help_text="The database name inside MongoDB.")
    # A watched database has no plan.
    plan = models.ForeignKey(Plan, models.PROTECT, null=True, related_name="+")
    deployment = models.ForeignKey(Deployment, models.PROTECT, related_name="databases")
    # Made for a rehearsal, and deleted after it. It is not listed, and has no backups or alerts.
    is_scratch = models.BooleanField(default=False)
    # One of many in a shared deployment, which is the operators'.
    is_sandbox = models.BooleanField(default=False)
    # Only a sandbox changes this from the default. Read `state` instead.
    sandbox_state = models.CharField(max_length=20, choices=DeploymentState, default=DeploymentState.READY)
    # The limit that it has reached, and since when. See domain/limits.py.
    restriction = models.CharField(max_length=20, blank=True, default="", db_default="")
    restricted_at = models.DateTimeField(null=True)
    # Why and when the watchdog last ended its operations or connections.
    stop = models.CharField(max_length=20, blank=True, default="", db_default="")
    stopped_at = models.DateTimeField(null=True)
    stored_bytes = models.BigIntegerField(default=0, help_text="As last measured.")
    allow_list = models.JSONField(
        default=list, db_default=[], help_text="Networks. Empty lets any address in."
    )
    expiry_paused_at = models.DateTimeField(
        null=True,
        help_text="Set from a restore until the team resumes TTL expiry. "
        "TTL indexes delete nothing meanwhile.",
    )
    ttls_suspended_at = models.DateTimeField(
        null=True, help_text="The same, for only the TTLs of collections that were restored among the others."
    )
    # The TTLs that a restore suspended, in a sandbox or of chosen collections. They outlast the pause, since
    # its backups do.
    suspended_ttls = models.JSONField(default=list, db_default=[])
    # When the live migration that filled it began to take writes.
    cut_over_at = models.DateTimeField(null=True)
    # The authentication database and name of each user that it has brought, including those removed since.
    brought_accounts = models.JSONField(default=list, db_default=[])
    # It has been ready, so it may hold data that deleting it has to back up.
    has_served = models.BooleanField(default=False, db_default=False)
    # How far its delete has got. Once removal has begun, a delete that fails cannot be undone.
    has_final_backup = models.BooleanField(default=False, db_default=False)
    is_removal_begun = models.BooleanField(default=False, db_default=False)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    # Nothing to do with the expiry of documents by TTL indexes, above.
    expires_at = models.DateTimeField(null=True, help_text="When it is deleted automatically.")
    # The row stays, so that its operations and events keep their subject.
    deleted_at = models.DateTimeField(null=True)

    objects = DatabaseQuerySet.as_manager()

    # Not stored: the deployment's other MongoDB database that a page or request is about, if any.
    chosen = ""

    class Meta:
        indexes = [
            # Covers all that a search compares, so it reads only this index and stops at a full page.
            models.Index(
                Lower("name"),
                *("id", "name", "namespace", "team", "deployment"),
                condition=models.Q(deleted_at=None, is_scratch=False),
                name="databases_by_name",
            ),
            models.Index(
                fields=["deleted_at"], condition=~models.Q(deleted_at=None), name="deleted_databases"
            ),
            models.Index(
                fields=["expires_at"],
                condition=models.Q(expires_at__isnull=False, deleted_at=None),
                name="expiring_databases",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["team", "name"], condition=models.Q(deleted_at=None), name="one_name_per_team"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def event_fields(self) -> dict[str, Any]:
        return {"team_id": self.team_id, "database_id": self.pk}

    @property
    def state(self) -> DeploymentState:
        """A sandbox's own state, or the deployment's for any other database."""
        return DeploymentState(self.sandbox_state if self.is_sandbox else self.deployment.state)

    @property
    def is_paused(self) -> bool:
        """Whether it is paused, or on its way into or out of a pause."""
        return self.state in PAUSE_STATES

    @property
    def is_add_on(self) -> bool:
        """Whether Heroku bills it, and decides when it is deleted."""
        return hasattr(self, "heroku_resource")

    @property
    def any_expiry_paused_at(self) -> datetime | None:
        """Since when some or all of its TTLs delete nothing."""
        return self.expiry_paused_at or self.ttls_suspended_at

    def choosing(self, name: str) -> "Database":
        other = copy.copy(self)
        other.chosen = "" if name == self.namespace else name
        return other

    @property
    def chosen_namespace(self) -> str:
        return self.chosen or self.namespace

    @property
    def url_args(self) -> list[Any]:
        return [self.pk, self.chosen] if self.chosen else [self.pk]

    @property
    def default_user(self) -> "DatabaseUser":
        """The user of the default connection string: the oldest that writes to `namespace`, an admin last."""
        return min(
            self.users.all(), key=lambda user: (user.is_brought, not user.grant.writes_to(self.namespace))
        )

    @property
    def is_migrating(self) -> bool:
        """Whether it is a live migration's target, and takes no writes yet."""
        return self.restriction == Restriction.MIGRATION

    @property
    def has_oplog(self) -> bool:
        """Whether it can be restored to a time. A shared deployment's oplog mixes many teams' writes."""
        return self.deployment.topology != Topology.STANDALONE and not self.deployment.is_shared

    @property
    def is_captured(self) -> bool:
        """Whether its oplog can be captured. A shared deployment's serves only to recover all of it."""
        return self.has_oplog or (self.holds_sandboxes and self.deployment.topology == Topology.REPLICA_SET)

    @property
    def holds_sandboxes(self) -> bool:
        """Whether this is a shared deployment's own database."""
        return not self.is_sandbox and self.deployment.is_shared

    @property
    def over_quota_since(self) -> datetime | None:
        return self.restricted_at if self.restriction == Restriction.QUOTA else None

    @property
    def why_restricted(self) -> str:
        return self.restriction and explain(Restriction(self.restriction), self.is_sandbox, self.quota_bytes)

    @property
    def restriction_code(self) -> str:
        return "migrating" if self.is_migrating else "limit_reached"

    @property
    def why_stopped(self) -> str:
        """Why the watchdog ended its operations or connections. Empty unless that was in the last hour."""
        is_recent = self.stopped_at and timezone.now() - self.stopped_at < timedelta(hours=1)
        return Stop(self.stop).explanation if is_recent else ""

    @property
    def quota_bytes(self) -> int | None:
        return quota_of(self.plan) if self.is_sandbox and self.plan else None
