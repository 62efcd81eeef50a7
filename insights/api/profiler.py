from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer, require_no_fields
from controlplane.pool import QUERY, take_slot
from controlplane.times.api import DurationField
from insights.advice.comparison import Comparison
from insights.advice.report import recorded
from insights.advice.rules.figures import Outcome
from insights.api.advice import AdviceViewSet
from insights.api.choice import ChoosingViewSet, with_choice
from insights.api.indexes import IndexViewSet
from insights.profiler import services
from insights.profiler.collector import collect_if_on
from insights.profiler.models import SlowShape
from provisioning.web.api_actions import validated


class ProfilerSerializer(StrictSerializer):
    enabled = serializers.BooleanField()
    slow_ms = DurationField(
        "milliseconds",
        required=False,
        min_value=0,
        max_value=services.MAX_SLOW_MS,
        help_text="Operations that take this long are recorded; 0 records all. Left out, it stays.",
    )
    minutes = DurationField(
        "minutes",
        write_only=True,
        required=False,
        min_value=1,
        max_value=services.MAX_MINUTES,
        help_text="After which it turns itself off. Left out, a timer that runs stays, and a new one is 60.",
    )
    until = serializers.DateTimeField(read_only=True, allow_null=True)
    lost = serializers.IntegerField(read_only=True, help_text="Entries overwritten before they were read.")
    unreached = serializers.ListField(
        read_only=True,
        child=serializers.CharField(),
        help_text="Members that do not answer. They get the setting once they do.",
    )


class FiguresSerializer(serializers.Serializer):
    """Totals. A cursor with all its getMores counts once."""

    count = serializers.IntegerField()
    total_ms = serializers.IntegerField(source="millis")
    mean_ms = serializers.FloatField(source="mean_millis")
    longest_ms = serializers.IntegerField(source="longest_millis")
    keys_examined = serializers.IntegerField()
    documents_examined = serializers.IntegerField()
    returned = serializers.IntegerField(
        allow_null=True, help_text="Or matched by an update, or deleted. MongoDB does not say for a distinct."
    )
    sorted_in_memory = serializers.IntegerField()


class PlanFiguresSerializer(serializers.Serializer):
    plan = serializers.CharField()
    figures = FiguresSerializer()


class ComparisonSerializer(serializers.Serializer):
    index = serializers.CharField()
    built_at = serializers.DateTimeField()
    plan_before = serializers.CharField()
    before = FiguresSerializer()
    after = FiguresSerializer(allow_null=True)
    is_trial = serializers.BooleanField(help_text="`after` is one explained run, and not the application's.")
    outcome = serializers.CharField(allow_null=True, help_text=f"One of {', '.join(Outcome)}.")


class SlowOperationSerializer(serializers.Serializer):
    id = serializers.CharField(source="digest")
    collection = serializers.CharField(source="slow.shape.collection")
    operation = serializers.CharField(source="slow.shape.operation")
    shape = serializers.CharField(source="slow.shape", help_text="With ? for every value.")
    figures = FiguresSerializer(source="slow.figures")
    plan = serializers.CharField(
        source="slow.plan", help_text="MongoDB's summary of the latest, however fast it ran."
    )
    plans = PlanFiguresSerializer(
        source="by_plan", many=True, help_text="`figures`, by the plan that they were measured with."
    )
    first_at = serializers.DateTimeField()
    last_at = serializers.DateTimeField()
    comparison = serializers.SerializerMethodField(help_text="Once an index was built for it.")

    @extend_schema_field(ComparisonSerializer(allow_null=True))
    def get_comparison(self, row: SlowShape) -> dict[str, Any] | None:
        comparison = Comparison.of(row)
        return ComparisonSerializer(comparison).data if comparison else None


class ProfilerViewSet(TeamViewSet):
    queryset = IndexViewSet.queryset
    serializer_class = ProfilerSerializer

    def retrieve(self, request: Request, **_: Any) -> Response:
        """Whether the profiler is on, and until when."""
        return Response(ProfilerSerializer(services.profiler_of(self.get_object())).data)

    def update(self, request: Request, **_: Any) -> Response:
        """Turn the profiler on or off, on every member that holds data."""
        profiler = services.switch(self.user, self.get_object(), **validated(request, ProfilerSerializer))
        return Response(ProfilerSerializer(profiler).data)


@with_choice
class SlowOperationViewSet(ChoosingViewSet):
    queryset = IndexViewSet.queryset
    serializer_class = SlowOperationSerializer
    ordering = ("-millis", "digest")

    def list(self, request: Request, **_: Any) -> Response:
        """Slow operations by shape, the one with the most time in all first."""
        database = self.get_object()
        take_slot(database.team_id, QUERY)
        collect_if_on(database)
        page = self.paginate_queryset(recorded(database))
        return self.get_paginated_response(SlowOperationSerializer(page, many=True).data)

    def destroy(self, request: Request, **_: Any) -> Response:
        """Clear the recorded slow operations."""
        database = self.get_object()
        require_no_fields(request)
        services.clear(self.user, database)
        return Response(status=204)


urlpatterns = [
    path("databases/<uuid:pk>/profiler/", ProfilerViewSet.as_view({"get": "retrieve", "put": "update"})),
    path(
        "databases/<uuid:pk>/slow-operations/",
        SlowOperationViewSet.as_view({"get": "list", "delete": "destroy"}),
    ),
    path("databases/<uuid:pk>/index-advice/", AdviceViewSet.as_view({"get": "retrieve"})),
]
