from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.viewsets import TeamViewSet
from provisioning.domain.grants import MAX_NAMED
from provisioning.imports import migration_requests
from provisioning.imports.services import copy_in
from provisioning.models import Database, Operation
from provisioning.runtime.operations import Requester
from provisioning.web.api_actions import (
    CostSerializer,
    QuoteSerializer,
    start,
    start_or_quote,
    starts_work,
    validated,
)
from provisioning.web.requests import NewDatabaseSerializer
from provisioning.web.responses import CheckSerializer


class CopyInSerializer(NewDatabaseSerializer):
    members = options = None  # type: ignore[assignment]  # DRF's way to leave out a parent's fields.
    uri = serializers.CharField(
        write_only=True, help_text="The source's connection string, with the database to copy in its path."
    )
    accept_inconsistent = serializers.BooleanField(
        default=False, help_text="Keep the copy even if a source without a change stream changes meanwhile."
    )


class MigrateSerializer(NewDatabaseSerializer):
    members = options = None  # type: ignore[assignment]
    uri = serializers.CharField(
        write_only=True, default="", allow_blank=True, help_text="The source's connection string."
    )
    source = serializers.UUIDField(  # type: ignore[assignment]
        default=None, allow_null=True, help_text="Or one of your databases here."
    )
    databases = serializers.ListField(
        child=serializers.CharField(max_length=200),
        default=None,
        allow_null=True,
        max_length=MAX_NAMED,
        help_text="By default, all that the login can read.",
    )
    users = serializers.BooleanField(default=True, help_text="Copy the users, with their passwords.")


class MigrationCheckSerializer(serializers.Serializer):
    ok = serializers.BooleanField(help_text="Whether the request would be accepted.")
    checks = CheckSerializer(many=True)
    databases = serializers.ListField(child=serializers.CharField())
    cost = CostSerializer(allow_null=True)


class CopyInViewSet(TeamViewSet):
    queryset = Database.objects.none()

    @starts_work(CopyInSerializer, or_200=QuoteSerializer)
    def create(self, request: Request) -> Response:
        """Import the database behind a connection string into a new database, and check the copy."""

        def create(by: Requester, /, **given: Any) -> Operation:
            return copy_in(by, access.acting_team(self.user, given.pop("team", None)), **given)

        return start_or_quote(request, CopyInSerializer, create)


class MigrateViewSet(TeamViewSet):
    queryset = Database.objects.none()

    @starts_work(MigrateSerializer, or_200=MigrationCheckSerializer)
    def create(self, request: Request) -> Response:
        """Copy a source to a new database, and follow it until the cutover. `dry_run` only checks (200)."""
        given = validated(request, MigrateSerializer)
        is_dry_run, team_id, source_id = given.pop("dry_run"), given.pop("team", None), given.pop("source")
        source = source_id and access.fetch(self.user, Database.objects.live(), source_id, Role.MEMBER)
        team = source.team if source else access.acting_team(self.user, team_id)
        order = migration_requests.Order(team, source=source, **given)
        if is_dry_run:
            return Response(MigrationCheckSerializer(migration_requests.check(self.user, order)).data)
        return start(request, lambda by: migration_requests.migrate(by, order))


router = SimpleRouter()
router.register("databases/migrate", MigrateViewSet, basename="migrate")
router.register("databases/copy-in", CopyInViewSet, basename="copy-in")
urlpatterns = router.urls
