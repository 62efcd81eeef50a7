"""Deployments, their members, and the temporary settings that operations put on them."""

import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from django.db import models
from django.utils import timezone

from controlplane.accounts.models import Team
from controlplane.encryption import EncryptedTextField
from provisioning.domain import cluster
from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberRole
from provisioning.domain.options import defaults
from provisioning.domain.sizes import ORDINARY_CPU_WEIGHT, Size
from provisioning.domain.spec import Spec
from provisioning.domain.tls import TlsMode
from provisioning.models.certificates import Certificate
from provisioning.models.hosts import Host

if TYPE_CHECKING:
    from provisioning.models.databases import Database


class Topology(models.TextChoices):
    STANDALONE = "standalone", "Standalone"
    REPLICA_SET = "replica_set", "Replica set"
    SHARDED = "sharded", "Sharded cluster"


class DeploymentState(models.TextChoices):
    CREATING = "creating"
    READY = "ready"
    # Its members are being stopped, are stopped, or are being started again. They keep `should_run`.
    PAUSING = "pausing"
    PAUSED = "paused"
    RESUMING = "resuming"
    FAILED = "failed", "Could not be created"
    DELETING = "deleting"
    DELETED = "deleted"


PAUSE_STATES = (DeploymentState.PAUSING, DeploymentState.PAUSED, DeploymentState.RESUMING)


def _tls_field() -> models.CharField:
    off = TlsMode.OFF.value
    return models.CharField(
        max_length=10, choices=[(m.value, m.value) for m in TlsMode], default=off, db_default=off
    )


class Sized(models.Model):
    """Each member's resources. A deployment has its own copy, so editing a plan changes nothing that runs."""

    memory_mb = models.PositiveIntegerField(default=0)
    cpu_weight = models.PositiveIntegerField(default=ORDINARY_CPU_WEIGHT)
    io_mb_per_second = models.PositiveIntegerField(default=0, help_text="0 means no limit.")

    class Meta:
        abstract = True

    @property
    def size(self) -> Size:
        return Size(self.memory_mb, self.cpu_weight, self.io_mb_per_second)


class Deployment(Sized):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="deployments")
    topology = models.CharField(max_length=20, choices=Topology)
    state = models.CharField(max_length=20, choices=DeploymentState, default=DeploymentState.CREATING)
    # False for a deployment that is only watched: it has no operations, and its members have no host.
    managed = models.BooleanField(default=True)
    # It holds sandboxes. Its own database, through which operators run it, holds no data.
    is_shared = models.BooleanField(default=False)
    replica_set = models.CharField(max_length=255, blank=True)
    key = EncryptedTextField(blank=True)
    # Set by an oplog resize. It overrides the plan's oplog size, and one among the options.
    oplog_mb = models.PositiveIntegerField(null=True)
    # The API names a member by its number, so that of a removed one is never given again.
    highest_removed_number = models.PositiveSmallIntegerField(default=0)
    # While its plan is changing, the `Size` that some members still have.
    previous_size = models.JSONField(null=True)
    # A shard that has members, and is not known to have joined the cluster.
    joining_shard = models.CharField(max_length=20, blank=True, default="", db_default="")
    # What every member ran when the last rolling restart or upgrade finished.
    version = models.CharField(max_length=40)
    options = models.JSONField(default=dict)
    tls = _tls_field()
    previous_version = models.CharField(max_length=40, blank=True)
    # The FCV of the last attempt to raise it. One that failed may have got halfway.
    attempted_fcv = models.CharField(max_length=10, blank=True, default="", db_default="")
    # As last observed: for pages, never for a decision.
    fcv = models.CharField(max_length=10, blank=True)
    term = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return str(self.id)

    @staticmethod
    def locked(pk: uuid.UUID) -> "Deployment":
        """Reloads a deployment, and locks its row until the transaction ends."""
        return Deployment.objects.select_for_update(no_key=True).get(pk=pk)

    @property
    def database(self) -> "Database":
        """The database that its operations, backups and alerts belong to."""
        return self.databases.get(is_sandbox=False)

    @property
    def spec(self) -> Spec:
        return Spec(self.version, self.options, tls=self.tls)

    @property
    def can_change_by_copy(self) -> bool:
        return self.topology == Topology.REPLICA_SET and not self.is_shared

    @property
    def member_fields(self) -> dict[str, Any]:
        """The deployment's spec, as the fields of a new member's row."""
        return {"wanted_version": self.version, "wanted_options": self.options, "wanted_tls": self.tls}

    @property
    def is_sharded(self) -> bool:
        return self.topology == Topology.SHARDED

    @property
    def parts(self) -> list[str]:
        """A cluster's part names, in the order in which they are started and upgraded."""
        return cluster.in_order(member.part for member in self.members.all() if member.part)

    @property
    def shards(self) -> list[str]:
        return list(filter(cluster.is_shard, self.parts))

    @property
    def unfinished_shard(self) -> str:
        """The joining shard, unless an operation is at work on it. It may have joined the cluster or not."""
        is_left = self.joining_shard and not self.operations.active().filter(kind="add_shard").exists()
        return self.joining_shard if is_left else ""

    def set_name(self, part: str = "") -> str:
        """Returns the replica set's name. It is empty for a standalone, and for routers."""
        return cluster.set_name(self.pk, part) if part else self.replica_set

    def addresses(self, part: str = "") -> list[str]:
        return [member.address for member in self.members.all() if member.part == part]

    @property
    def seeds(self) -> list["Member"]:
        """The members that a connection string names."""
        return [m for m in self.members.all() if m.part in ("", cluster.ROUTERS) and m.conf.serves_clients]

    @property
    def oplog_size_mb(self) -> int:
        """The oplog size that a new member gets."""
        return self.oplog_mb or (defaults(self.memory_mb, True) | self.options)["replication.oplogSizeMB"]


class Member(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="members")
    # Not a position: removals leave gaps, and there may be no member 0.
    number = models.PositiveSmallIntegerField()
    host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="members")
    # In a sharded cluster: config, a shard's name, or routers.
    part = models.CharField(max_length=20, blank=True, default="", db_default="")
    # "host:port"; empty until the host has picked a port.
    address = models.CharField(max_length=270, blank=True)
    # MongoDB's own member fields.
    config = models.JSONField(default=dict)

    # Stored before the process is stopped, so that whoever starts it next starts this.
    wanted_version = models.CharField(max_length=40, blank=True)
    wanted_options = models.JSONField(default=dict)
    wanted_tls = _tls_field()
    generation = models.PositiveIntegerField(default=0)
    should_run = models.BooleanField(default=False)
    # Set from the moment that an operation stops or adds the member until it is verified. A sync renews it.
    planned_restart_at = models.DateTimeField(null=True)

    # What its process has loaded: the certificate that it presents, and a digest of the CA certificates.
    certificate = models.ForeignKey(Certificate, models.SET_NULL, null=True, related_name="members")
    trust_digest = models.CharField(max_length=16, blank=True, default="", db_default="")

    # Starts in a row that did not last, for the back-off.
    restarts = models.PositiveIntegerField(default=0)
    restarted_at = models.DateTimeField(null=True)
    # It has the latest writes and has not run since: a delete chose its files, or it led before a pause.
    is_final_source = models.BooleanField(default=False, db_default=False)
    # A final backup of its files did not open.
    has_damaged_files = models.BooleanField(default=False, db_default=False)
    # Why it last crashed. Cleared by a planned restart, and by a minute of running.
    last_error = models.TextField(blank=True, default="", db_default="")
    killed_at = models.DateTimeField(
        null=True, help_text="When the kernel last killed it for lack of memory."
    )

    # As its host's watchdog last reported them. 0 until then.
    files = models.PositiveIntegerField(
        default=0, db_default=0, help_text="The number of collections and indexes."
    )
    file_limit = models.PositiveIntegerField(
        default=0,
        db_default=0,
        help_text="The number of collections and indexes at which new ones are refused.",
    )

    # The isolation that its last start could not apply. Null before its first, and for a watched member.
    why_not_isolated = models.TextField(null=True)  # noqa: DJ001

    # As last observed: for pages, never for a decision.
    role = models.CharField(
        max_length=20, choices=[(role.value, role.value) for role in MemberRole], default="starting"
    )
    version = models.CharField(max_length=40, blank=True)
    seen_at = models.DateTimeField(null=True)
    is_too_stale = models.BooleanField(default=False, help_text="It has fallen off the oplog.")

    class Meta:
        ordering = ["number"]
        constraints = [
            models.UniqueConstraint(fields=["deployment", "number"], name="one_member_per_number"),
            models.UniqueConstraint(
                fields=["host", "address"], condition=~models.Q(address=""), name="one_member_per_port"
            ),
        ]

    def __str__(self) -> str:
        return self.address

    @staticmethod
    def add(
        deployment: Deployment,
        confs: Sequence[MemberConfig],
        hosts: Sequence[Host],
        part: str = "",
        **fields: Any,
    ) -> None:
        """Creates the rows of a whole replica set, or of a cluster's routers."""
        taken = list(deployment.members.values_list("number", flat=True))
        first = max(deployment.highest_removed_number, *taken) + 1 if taken else 0
        spec = deployment.member_fields
        Member.objects.bulk_create(
            Member(
                deployment=deployment, number=n, host=host, part=part, config=conf.to_mongo(), **spec | fields
            )
            for n, (conf, host) in enumerate(zip(confs, hosts, strict=True), first)
        )

    @property
    def spec(self) -> Spec:
        return Spec(self.wanted_version, self.wanted_options, self.generation, self.wanted_tls)

    @property
    def conf(self) -> MemberConfig:
        return MemberConfig.from_mongo(self.config)

    @property
    def was_killed_lately(self) -> bool:
        return bool(self.killed_at and timezone.now() - self.killed_at < timedelta(hours=1))

    @property
    def is_isolated(self) -> bool | None:
        return None if self.why_not_isolated is None else not self.why_not_isolated

    def record_observation(self, role: MemberRole, version: str, at: datetime) -> None:
        """Stores the observed role and version, unless newer ones are stored. An empty version is ignored."""
        self.role, self.version, self.seen_at = role, version or self.version, at
        changes = {"role": role, "seen_at": at} | ({"version": version} if version else {})
        Member.objects.filter(pk=self.pk).exclude(seen_at__gt=at).update(**changes)


class Loan(models.Model):
    """A temporary change that an operation makes. Recorded before it is made, and deleted once undone."""

    class Kind(models.TextChoices):
        FREEZE = "freeze"
        HEARTBEATS = "heartbeats"
        CANARY = "canary"
        WRITE_LOCK = "write_lock"
        CHECKPOINTS = "checkpoints"
        BALANCER = "balancer"
        HISTORY = "history"
        STAGING = "staging"

    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="loans")
    kind = models.CharField(max_length=20, choices=Kind)
    details = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["deployment", "kind"], name="one_loan_per_kind")]

    def __str__(self) -> str:
        return self.kind
