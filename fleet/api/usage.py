"""What teams use, what it costs, and their limit."""

from typing import Any

from django.urls import path
from django.utils import timezone
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.models import Role, Team
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer
from fleet import usage
from fleet.rules.cost import Month
from provisioning.catalogue import plans
from provisioning.web.api_actions import validated

MONTH = OpenApiParameter("month", description="Such as 2026-03, in UTC. This month if left out.")


def _dollars(**options: Any) -> serializers.DecimalField:
    return serializers.DecimalField(None, 2, **options)


class UsageSerializer(serializers.Serializer):
    team = serializers.UUIDField(source="team.pk")
    name = serializers.CharField(source="team.name")
    month = serializers.CharField()
    databases = serializers.IntegerField(help_text="Now. Watched ones do not count.")
    database_limit = serializers.IntegerField(source="team.database_limit", allow_null=True)
    stored_bytes = serializers.IntegerField(help_text="Now.")
    cost = _dollars(help_text="So far.")
    expected_cost = _dollars(source="expected", help_text="By the month's end, if nothing changes.")


class CostLineSerializer(serializers.Serializer):
    plan = serializers.CharField()
    start = serializers.DateTimeField()
    end = serializers.DateTimeField()
    price = _dollars(source="terms.price", help_text="Of a whole month.")
    plan_cost = _dollars()
    storage_cost = _dollars()
    is_paused = serializers.BooleanField(
        help_text="The database was paused, so only its storage was charged."
    )


class DatabaseUsageSerializer(serializers.Serializer):
    database = serializers.UUIDField(source="database.pk")
    name = serializers.CharField(source="database.name")
    stored_bytes = serializers.IntegerField(source="database.stored_bytes", help_text="As last measured.")
    deleted_at = serializers.DateTimeField(source="database.deleted_at", allow_null=True)
    cost = _dollars(source="charge.cost")
    expected_cost = _dollars(source="charge.expected")
    lines = CostLineSerializer(source="charge.lines", many=True)


class LimitSerializer(StrictSerializer):
    database_limit = serializers.IntegerField(allow_null=True, help_text="Null means no limit.")


class UsageViewSet(TeamViewSet):
    queryset = Team.objects.all()
    serializer_class = UsageSerializer
    roles = {"set_limit": Role.VIEWER}

    @property
    def month(self) -> Month:
        return Month.typed(self.request.query_params.get("month", ""), timezone.now())

    @extend_schema(parameters=[MONTH])
    def list(self, request: Request) -> Response:
        """The usage of each of your teams. Operators see all."""
        found = usage.statements(self.paginate_queryset(self.get_queryset()) or [], self.month)
        return self.get_paginated_response(UsageSerializer(found, many=True).data)

    @extend_schema(parameters=[MONTH])
    def retrieve(self, request: Request, **_: Any) -> Response:
        """A team's usage and the month's cost, in dollars. No payments are taken."""
        return Response(UsageSerializer(usage.statements([self.get_object()], self.month)[0]).data)

    @extend_schema(parameters=[MONTH], responses=DatabaseUsageSerializer(many=True))
    def databases(self, request: Request, **_: Any) -> Response:
        """What each database cost in the month, deleted ones too."""
        page = self.paginate_queryset(usage.hosted_in(self.month).filter(team=self.get_object())) or []
        rows = [{"database": row, "charge": charge} for row, charge in usage.with_charges(page, self.month)]
        return self.get_paginated_response(DatabaseUsageSerializer(rows, many=True).data)

    @extend_schema(request=LimitSerializer, responses=LimitSerializer)
    def set_limit(self, request: Request, **_: Any) -> Response:
        """Set how many databases a team may have. For operators."""
        team, given = self.get_object(), validated(request, LimitSerializer)
        plans.set_limit(self.user, team, **given)
        return Response(given)


urlpatterns = [
    path("usage/", UsageViewSet.as_view({"get": "list"})),
    path("teams/<uuid:pk>/usage/", UsageViewSet.as_view({"get": "retrieve"})),
    path("teams/<uuid:pk>/usage/databases/", UsageViewSet.as_view({"get": "databases"})),
    path("teams/<uuid:pk>/limit/", UsageViewSet.as_view({"put": "set_limit"})),
]
