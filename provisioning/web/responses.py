"""Serializers for the API's responses."""

from datetime import date
from functools import cached_property
from typing import Any, get_args

from rest_framework import serializers

from controlplane.api.serializers import RowSerializer
from provisioning.domain import choices
from provisioning.domain.checks import TITLES, Result
from provisioning.domain.lifecycle import Support, Updates
from provisioning.engine.memory import Memory
from provisioning.engine.progress import Basis, outlook
from provisioning.follower.status import Phase
from provisioning.models import (
    Database,
    Deployment,
    Member,
    Operation,
    OperationKind,
    TimelineEntry,
)
from provisioning.runtime import fitness


class SupportFields(RowSerializer):
    NAMES = ("update_available", "end_of_life", "is_end_of_life")

    update_available = serializers.SerializerMethodField(help_text="A newer stable patch of its series.")
    end_of_life = serializers.SerializerMethodField(help_text="The last day on which its series gets fixes.")
    is_end_of_life = serializers.SerializerMethodField()

    @cached_property
    def _updates(self) -> Updates:
        # The rows of a list share this serializer, and so one query.
        return fitness.updates()

    def _support_of(self, row: Any) -> Support:
        return self._updates.support_of((row.deployment if isinstance(row, Database) else row).version)

    def get_update_available(self, row: Any) -> str | None:
        return self._support_of(row).update

    def get_end_of_life(self, row: Any) -> date | None:
        return self._support_of(row).end_of_life

    def get_is_end_of_life(self, row: Any) -> bool:
        return self._support_of(row).is_end_of_life


class DatabaseSerializer(SupportFields):
    plan = serializers.SlugRelatedField(slug_field="slug", read_only=True, allow_null=True)  # type: ignore[var-annotated]
    state = serializers.CharField(help_text="creating, ready, pausing, paused, resuming, failed or deleting")
    version = serializers.CharField(source="deployment.version")
    quota_bytes = serializers.IntegerField(allow_null=True, help_text="Only a sandbox has one.")
    over_quota_since = serializers.DateTimeField(
        allow_null=True, help_text="Set while the database's data may not grow."
    )
    restriction = serializers.CharField(
        allow_blank=True,
        help_text="Empty, or quota, space, disk, collections, indexes, files or migration.",
    )
    why_restricted = serializers.CharField(
        allow_blank=True, help_text="What is refused, and how to lift the restriction."
    )
    why_stopped = serializers.CharField(
        allow_blank=True, help_text="Why its operations or connections were ended in the last hour."
    )
    expiry_paused_at = serializers.DateTimeField(
        source="any_expiry_paused_at",
        allow_null=True,
        help_text="Set from a restore until the team resumes TTL expiry. "
        "The restored TTL indexes delete nothing meanwhile.",
    )

    class Meta:
        model = Database
        fields = [
            *("id", "name", "namespace", "team", "plan", "deployment", "state", "version", "created_at"),
            *("expires_at", "is_sandbox", "stored_bytes", "quota_bytes", "over_quota_since"),
            *(
                "restriction",
                "why_restricted",
                "restricted_at",
                "why_stopped",
                "stopped_at",
                "expiry_paused_at",
            ),
            *SupportFields.NAMES,
        ]


class ConnectionSerializer(serializers.Serializer):
    uri = serializers.CharField()
    srv_uri = serializers.CharField(
        allow_null=True, help_text="Stays the same when members move. Null without CHANGEOVER_DNS_ZONE."
    )


class MemberSerializer(RowSerializer):
    role = serializers.CharField(
        help_text="primary, secondary, arbiter, standalone, router, starting, recovering, down"
    )
    is_isolated = serializers.BooleanField(allow_null=True, help_text="Null if watched, or not started yet.")

    class Meta:
        model = Member
        fields = [
            *("address", "role", "version", "seen_at", "config", "number", "is_too_stale"),
            *("is_isolated", "why_not_isolated", "part", "files", "file_limit", "killed_at"),
        ]
        # A sandbox's team does not see them.
        extra_kwargs = {name: {"allow_null": True} for name in ("files", "file_limit")}


class DeploymentSerializer(SupportFields):
    members = MemberSerializer(many=True)
    oplog_size_mb = serializers.SerializerMethodField()
    options = serializers.SerializerMethodField(help_text="The options that operators have set.")
    state = serializers.CharField(help_text="creating, ready, pausing, paused, resuming, failed or deleting")
    tls = serializers.CharField(help_text="off, accepted, optional or required")

    class Meta:
        model = Deployment
        fields = [
            *("id", "team", "topology", "state", "managed", "is_shared", "replica_set"),
            *("version", "previous_version", "fcv", "options", "oplog_size_mb", "members", "created_at"),
            *("memory_mb", "cpu_weight", "io_mb_per_second", "tls"),
            *SupportFields.NAMES,
        ]

    def get_options(self, deployment: Deployment) -> dict:
        return choices.of_operators(deployment.options)

    def get_oplog_size_mb(self, deployment: Deployment) -> int | None:
        return deployment.oplog_size_mb if deployment.managed and deployment.replica_set else None


class CheckSerializer(serializers.Serializer):
    name = serializers.CharField(help_text=", ".join(TITLES))
    title = serializers.CharField()
    result = serializers.ChoiceField([result.value for result in Result])
    detail = serializers.CharField()


class StepSerializer(RowSerializer):
    state = serializers.CharField(help_text="running, done or failed")

    class Meta:
        model = TimelineEntry
        fields = ["name", "title", "member", "state", "detail", "started_at", "finished_at"]


class MemberTimeSerializer(serializers.Serializer):
    address = serializers.CharField()
    seconds = serializers.FloatField(help_text="From when the member was stopped until it was verified.")


class ImpactSerializer(serializers.Serializer):
    """The effect on applications, measured by test writes with w:majority. What was not measured is null."""

    longest_write_gap_seconds = serializers.FloatField(allow_null=True)
    writes = serializers.IntegerField()
    error_samples = serializers.ListField(child=serializers.CharField())
    elections = serializers.IntegerField(allow_null=True)
    covered_seconds = serializers.FloatField()
    uncovered_seconds = serializers.FloatField(help_text="The time during which no test writes were sent.")
    members = MemberTimeSerializer(many=True)
    latency = serializers.JSONField(
        required=False, help_text="Write latency over the operation, for its chart."
    )

    def get_fields(self) -> dict[str, serializers.Field]:
        # A declared field of this name would hide Serializer.errors.
        return super().get_fields() | {"errors": serializers.IntegerField(allow_null=True)}


class ProgressSerializer(serializers.Serializer):
    """How far a copy has got, as last reported."""

    phase = serializers.CharField(help_text=", ".join(get_args(Phase)))
    total_bytes = serializers.IntegerField()
    copied_bytes = serializers.IntegerField()
    compared_bytes = serializers.IntegerField()
    bytes_per_second = serializers.IntegerField()
    changes = serializers.IntegerField(help_text="The changes applied since the initial copy.")
    changes_per_second = serializers.IntegerField()
    lag_seconds = serializers.IntegerField(allow_null=True)
    seconds_left = serializers.IntegerField(allow_null=True, help_text="The estimate for the current phase.")
    repaired = serializers.IntegerField(help_text="Documents that differed, and were copied again.")


class EstimateSerializer(serializers.Serializer):
    """How far an operation has got, and how long the rest will take."""

    fraction = serializers.FloatField(help_text="From 0 to 1. It never falls, and is 1 only after success.")
    seconds_left = serializers.IntegerField(
        allow_null=True, help_text="Null unless `basis` is estimated or at_least."
    )
    basis = serializers.CharField(help_text=", ".join(Basis))
    text = serializers.CharField(help_text="The same for a person, such as: About 20 s left")

    def get_attribute(self, instance: Operation) -> Any:
        return outlook(instance)


class OperationSerializer(RowSerializer):
    kind = serializers.CharField(help_text=", ".join(OperationKind.values))
    state = serializers.CharField(
        help_text="queued, running, paused; and finally succeeded, failed, rolled_back or cancelled"
    )
    requested_by = serializers.EmailField(source="requested_by.email", allow_null=True)
    is_rolling_back = serializers.SerializerMethodField()
    awaiting = serializers.SerializerMethodField(
        help_text="The action that the operation is waiting for a person to approve."
    )
    steps = StepSerializer(many=True)
    checks = CheckSerializer(many=True)
    impact = ImpactSerializer(allow_null=True)
    progress = ProgressSerializer(allow_null=True)
    estimate = EstimateSerializer()

    class Meta:
        model = Operation
        fields = [
            *("id", "kind", "title", "database", "deployment", "params", "requested_by", "state", "reason"),
            *("pause_requested", "cancel_requested", "is_rolling_back", "awaiting"),
            *("steps", "checks", "impact", "progress", "estimate", "result", "parent"),
            *("was_refused", "created_at", "started_at", "progressed_at", "finished_at"),
        ]

    def get_awaiting(self, operation: Operation) -> str | None:
        # Null from the approval on, though the worker has yet to see it: a client would ask the person again.
        return operation.awaiting if operation.can_approve else None

    def get_is_rolling_back(self, operation: Operation) -> bool:
        return not operation.is_finished and Memory.of(operation).is_rolling_back
