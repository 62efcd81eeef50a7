"""Routes for a database's backups, backup policy, restorable periods, restores, clones and TTL expiry."""

from functools import partial
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.models import Role
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer
from controlplane.times import moments
from controlplane.times.api import DurationField, MomentField
from provisioning.backups import services as backups
from provisioning.backups.api import BackupSerializer
from provisioning.models import BackupPolicy, Database
from provisioning.restores import collection_services, expiry, services
from provisioning.restores.collection_names import MAX_TYPED
from provisioning.web.api_actions import QuoteSerializer, start, start_or_quote, starts_work, validated
from provisioning.web.requests import NothingSerializer, PricedSerializer

NAME_HELP = "The name of the new database."
KEEP_USERS_HELP = (
    "Give the new database the source's current users and passwords, in place of a new user `app`."
)


def _policy_field(name: str, unit: str) -> DurationField:
    low, high = backups.LIMITS[name]
    help_text = BackupPolicy._meta.get_field(name).help_text  # type: ignore[union-attr]
    return DurationField(unit, min_value=low, max_value=high, required=False, help_text=help_text)


class PolicySerializer(StrictSerializer, serializers.ModelSerializer):
    every_hours = _policy_field("every_hours", "hours")
    keep_days = _policy_field("keep_days", "days")
    drill_every_days = _policy_field("drill_every_days", "days")

    class Meta:
        model = BackupPolicy
        fields = [*backups.LIMITS, "point_in_time", "next_backup_at", "next_drill_at"]
        read_only_fields = ["next_backup_at", "next_drill_at"]

    def to_representation(self, policy: BackupPolicy) -> dict[str, Any]:
        captures = policy.point_in_time and policy.database.has_oplog
        return super().to_representation(policy) | {"point_in_time": captures}


class StretchSerializer(serializers.Serializer):
    start = serializers.DateTimeField()
    end = serializers.DateTimeField(
        allow_null=True, help_text="Null for a gap that lasts until the next backup."
    )


class WindowSerializer(serializers.Serializer):
    restorable = StretchSerializer(
        many=True,
        help_text="The restorable periods. "
        "While the oplog is being captured, the last one reaches the present.",
    )
    holes = StretchSerializer(many=True)


class RestorePointSerializer(StrictSerializer):
    backup = serializers.UUIDField(required=False, allow_null=True)
    at = MomentField(
        required=False,
        allow_null=True,
        help_text=f"Such as {moments.FORMS}. If it names no zone, it is in `time_zone`.",
    )
    time_zone = serializers.CharField(
        max_length=80,
        default="UTC",
        help_text="The time zone of an `at` that names none, such as America/New_York.",
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        del given["time_zone"]  # `at` has used it.
        return super().validate(given)


class RestoreInPlaceSerializer(RestorePointSerializer):
    dry_run = serializers.BooleanField(default=False, help_text="Say how `at` is read, and change nothing.")


class RestorePreviewSerializer(serializers.Serializer):
    at = serializers.DateTimeField(help_text="Later writes would be discarded.")
    at_in_words = serializers.CharField(help_text="In the zone in which it was read, and in UTC.")
    version = serializers.CharField(help_text="That the database would then run.")


class RestoreSerializer(PricedSerializer, RestorePointSerializer):
    name = serializers.CharField(max_length=200, help_text=NAME_HELP)
    keep_users = serializers.BooleanField(default=False, help_text=KEEP_USERS_HELP)
    plan = serializers.CharField(
        max_length=80, required=False, help_text="The default is the same as the source's."
    )


class NamesField(serializers.ListField):
    """A list of names. One text counts as a list of one, and is split later."""

    child = serializers.CharField(max_length=MAX_TYPED, allow_blank=True, trim_whitespace=False)

    def to_internal_value(self, data: Any) -> list[Any]:
        return super().to_internal_value([data] if isinstance(data, str) else data)


class RestoreCollectionsSerializer(RestorePointSerializer):
    collections = NamesField(
        help_text="Collections, views or GridFS buckets. `billing.invoices` names one in another database."
    )
    suffix = serializers.CharField(
        max_length=200,
        required=False,
        allow_blank=True,
        allow_null=True,
        help_text="Added to every name. Without a suffix, no collection may have one of the names already.",
    )


class CloneSerializer(PricedSerializer):
    name = serializers.CharField(max_length=200, help_text=NAME_HELP)
    plan = serializers.CharField(max_length=80)
    keep_users = serializers.BooleanField(default=False, help_text=KEEP_USERS_HELP)
    version = serializers.CharField(
        max_length=80,
        required=False,
        allow_blank=True,
        allow_null=True,
        help_text="The default is the same as the source's.",
    )


class TtlSerializer(serializers.Serializer):
    collection = serializers.CharField()
    index = serializers.CharField(help_text="Empty for a time series' or a clustered collection's own TTL.")
    field = serializers.CharField()
    seconds = serializers.IntegerField()
    expired_documents = serializers.IntegerField(allow_null=True, help_text="Null if counting took too long.")


class ExpiryPauseSerializer(serializers.Serializer):
    paused_at = serializers.DateTimeField(allow_null=True)
    ttls = TtlSerializer(many=True, help_text="Empty unless expiry is paused.")


class DatabaseBackupsViewSet(TeamViewSet):
    # Deleted ones too: they can be restored for as long as a backup is kept.
    queryset = Database.objects.filter(is_scratch=False).select_related("plan", "deployment", "team")
    filter_backends = []
    roles = {"restore_in_place": Role.OWNER}

    @extend_schema(responses=BackupSerializer(many=True))
    @action(detail=True)
    def backups(self, request: Request, **_: Any) -> Response:
        """List the database's completed backups, newest first."""
        page = self.paginate_queryset(self.get_object().backups.good())
        return self.get_paginated_response(BackupSerializer(page, many=True).data)

    @starts_work()
    @backups.mapping.post
    def back_up(self, request: Request, **_: Any) -> Response:
        """Take a backup now. The operation's `result` names it."""
        database = self.get_object()
        validated(request, NothingSerializer)
        return start(request, lambda by: backups.back_up(by, database))

    @extend_schema(responses=PolicySerializer)
    @action(detail=True, url_path="backup-policy")
    def policy(self, request: Request, **_: Any) -> Response:
        """How often the database is backed up and test-restored, and how long backups are kept."""
        return Response(PolicySerializer(backups.policy_of(self.get_object())).data)

    @extend_schema(request=PolicySerializer, responses=PolicySerializer)
    @policy.mapping.patch
    def change_policy(self, request: Request, **_: Any) -> Response:
        """Change the policy. A shorter `keep_days` removes older backups, so it takes an owner."""
        policy = backups.change_policy(self.user, self.get_object(), validated(request, PolicySerializer))
        return Response(PolicySerializer(policy).data)

    @extend_schema(responses=WindowSerializer)
    @action(detail=True, url_path="restore-window")
    def window(self, request: Request, **_: Any) -> Response:
        """The periods that the database can be restored to, and the gaps (`holes`) between them."""
        return Response(WindowSerializer(backups.window_of(self.get_object())).data)

    @starts_work(RestoreSerializer, or_200=QuoteSerializer)
    @action(detail=True, methods=["post"])
    def restore(self, request: Request, **_: Any) -> Response:
        """Make a new database from a backup, or by a point-in-time restore. Nothing is overwritten."""
        return start_or_quote(request, RestoreSerializer, partial(services.restore, source=self.get_object()))

    @starts_work(RestoreInPlaceSerializer, or_200=RestorePreviewSerializer)
    @action(detail=True, methods=["post"], url_path="restore-in-place")
    def restore_in_place(self, request: Request, **_: Any) -> Response:
        """Replace the data with that of a backup or a time, under the same connection string. Owners only.

        Later writes are discarded. To undo it, restore the backup that the operation's `result` names.
        """
        database, given = self.get_object(), validated(request, RestoreInPlaceSerializer)
        if given.pop("dry_run"):
            at, version = services.preview_in_place(database, **given)
            preview = {"at": at, "at_in_words": moments.shown_with_zone(at), "version": version}
            return Response(RestorePreviewSerializer(preview).data)
        return start(request, lambda by: services.restore_in_place(by, database, **given))

    @starts_work(RestoreCollectionsSerializer)
    @action(detail=True, methods=["post"], url_path="restore-collections")
    def restore_collections(self, request: Request, **_: Any) -> Response:
        """Add collections from a backup or a time to the live database. Nothing is overwritten.

        The operation's `result` names what was made.
        """
        database, given = self.get_object(), validated(request, RestoreCollectionsSerializer)
        return start(request, lambda by: collection_services.restore(by, database, **given))

    @starts_work(CloneSerializer, or_200=QuoteSerializer)
    @action(detail=True, methods=["post"])
    def clone(self, request: Request, **_: Any) -> Response:
        """Make a new database with this one's data, on any plan and version."""
        return start_or_quote(request, CloneSerializer, partial(services.clone, source=self.get_object()))

    @extend_schema(responses=ExpiryPauseSerializer)
    @action(detail=True)
    def expiry(self, request: Request, **_: Any) -> Response:
        """Whether a restore has paused TTL expiry, and what resuming it would delete."""
        database = self.get_object()
        state = {"paused_at": database.any_expiry_paused_at, "ttls": expiry.ttls_of(database)}
        return Response(ExpiryPauseSerializer(state).data)

    @starts_work()
    @action(detail=True, methods=["post"], url_path="resume-expiry")
    def resume_expiry(self, request: Request, **_: Any) -> Response:
        """Let TTL indexes delete expired documents again."""
        database = self.get_object()
        validated(request, NothingSerializer)
        return start(request, lambda by: expiry.resume(by, database))


router = SimpleRouter()
router.register("databases", DatabaseBackupsViewSet, "restorable")
urlpatterns = router.urls
