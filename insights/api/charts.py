from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer, valid
from insights.charts.catalogue import Unit
from insights.charts.marks import MarkKind
from insights.charts.ranges import RANGES
from insights.charts.report import report
from provisioning.models import Database


class ChartsQuerySerializer(StrictSerializer):
    range = serializers.CharField(default="1h", help_text=f"One of {', '.join(RANGES)}.")
    statistic = serializers.CharField(default="mean", help_text="Of the samples in a step: mean or peak.")
    member = serializers.CharField(required=False, help_text="An address, for that member's figures alone.")


@extend_schema_field({"type": "array", "items": {"type": "number", "nullable": True}})
class NumbersField(serializers.ReadOnlyField):
    """A ListField would make a call for each of some ten thousand numbers."""


class LineSerializer(serializers.Serializer):
    label = serializers.CharField()  # type: ignore[assignment]
    figure = serializers.CharField()
    member = serializers.CharField(allow_null=True)
    values = NumbersField(help_text="One for each of `times`; null where nothing is known.")


class ChartSerializer(serializers.Serializer):
    key = serializers.CharField()
    title = serializers.CharField()
    unit = serializers.CharField(help_text=f"One of {', '.join(Unit)}.")
    of = serializers.CharField(help_text="`primary` or an address; empty if the lines say whose they are.")
    lines = LineSerializer(many=True)


class MarkSerializer(serializers.Serializer):
    at = serializers.DateTimeField()
    kind = serializers.CharField(help_text=f"One of {', '.join(MarkKind)}.")
    label = serializers.CharField()  # type: ignore[assignment]
    operation = serializers.UUIDField(allow_null=True)


class GrowthSerializer(serializers.Serializer):
    of = serializers.CharField(help_text="`plan`, `disk`, or `databases` where there is no plan.")
    member = serializers.CharField(allow_null=True)
    used = serializers.IntegerField()
    limit = serializers.IntegerField(allow_null=True)
    bytes_per_day = serializers.IntegerField(allow_null=True)
    days_until_full = serializers.FloatField(allow_null=True, help_text="Null if unknown or beyond a year.")
    outlook = serializers.CharField()


class SizeSerializer(serializers.Serializer):
    name = serializers.CharField()
    data = serializers.IntegerField()  # type: ignore[assignment]
    storage = serializers.IntegerField()
    index = serializers.IntegerField()


class ChartsSerializer(serializers.Serializer):
    range = serializers.CharField()
    statistic = serializers.CharField()
    member = serializers.CharField(allow_null=True)
    members = serializers.ListField(child=serializers.CharField())
    step = serializers.IntegerField(help_text="Seconds.")
    times = NumbersField(help_text="The start of each step, in Unix time.")
    charts = ChartSerializer(many=True)
    marks = MarkSerializer(many=True)
    growth = GrowthSerializer(many=True)
    sizes = SizeSerializer(many=True, help_text="Of each database inside MongoDB, as last measured.")
    warning = serializers.CharField(allow_null=True, help_text="Why the newest values may not be the truth.")


class ChartsViewSet(TeamViewSet):
    queryset = Database.objects.live().select_related("deployment", "plan")
    serializer_class = ChartsSerializer

    @extend_schema(parameters=[ChartsQuerySerializer])
    def retrieve(self, request: Request, **_: Any) -> Response:
        """What the Charts page shows: history, version changes and elections, and growth."""
        database, query = self.get_object(), valid(ChartsQuerySerializer, request.query_params)
        return Response(ChartsSerializer(report(database, **query)).data)
