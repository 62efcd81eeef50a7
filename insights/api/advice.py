from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.api.serializers import StrictSerializer, valid
from controlplane.times.api import DurationField
from insights.advice.report import advise
from insights.advice.rules.additions import Addition
from insights.advice.rules.notes import Topic
from insights.advice.rules.removals import Cause, RemovalAction
from insights.api.choice import ChoosingViewSet, with_choice
from insights.api.indexes import KEYS_HELP, IndexViewSet, name_field


class AdviceQuerySerializer(StrictSerializer):
    collection = name_field(default="", help_text="Only this one.")
    watch_seconds = DurationField(
        "seconds",
        required=False,
        min_value=0,
        max_value=10**9,
        help_text="After which an idle index counts as unused.",
    )


class AdditionSerializer(serializers.Serializer):
    collection = serializers.CharField()
    keys = serializers.JSONField(help_text=KEYS_HELP)
    collation = serializers.JSONField(help_text="Empty for the collection's own.")
    reason = serializers.CharField()
    total_ms = serializers.IntegerField(source="millis", help_text="Of the shapes that it would serve.")
    shapes = serializers.SerializerMethodField(help_text="Their ids among the slow operations.")

    def get_shapes(self, addition: Addition) -> list[str]:
        return [slow.shape.digest for slow in addition.shapes]


class UnhidingSerializer(AdditionSerializer):
    name = serializers.CharField(source="hidden")


class RemovalSerializer(serializers.Serializer):
    collection = serializers.CharField()
    name = serializers.CharField(source="index.name")
    keys = serializers.JSONField(source="index.keys", help_text=KEYS_HELP)
    size = serializers.IntegerField(source="index.size")
    cause = serializers.CharField(help_text=", ".join(Cause))
    step = serializers.CharField(help_text=f"What to do now: {', '.join(RemovalAction)}.")
    reason = serializers.CharField()
    instead = serializers.CharField(help_text="The index that does its work, if any.")
    watched_seconds = serializers.FloatField(allow_null=True, help_text="How long it was seen to be idle.")
    early = serializers.BooleanField(source="is_early", help_text="That is less than `watch_seconds`.")


class NoteSerializer(serializers.Serializer):
    topic = serializers.CharField(help_text=", ".join(Topic))
    title = serializers.CharField()
    text = serializers.CharField()
    collection = serializers.CharField()
    shape = serializers.CharField(source="slow.shape.digest", allow_null=True)


class AdviceSerializer(serializers.Serializer):
    add = AdditionSerializer(many=True)
    unhide = UnhidingSerializer(many=True, help_text="Hidden indexes that a slow shape needs.")
    drop = RemovalSerializer(many=True)
    warnings = NoteSerializer(many=True)
    notes = NoteSerializer(many=True, help_text="Advice where no index helps.")
    watch_seconds = serializers.FloatField()
    uncounted = serializers.ListField(
        source="survey.uncounted", child=serializers.CharField(), help_text="Members that did not answer."
    )
    collections_left_out = serializers.IntegerField(source="survey.left_out")


@with_choice
class AdviceViewSet(ChoosingViewSet):
    queryset = IndexViewSet.queryset
    serializer_class = AdviceSerializer

    @extend_schema(parameters=[AdviceQuerySerializer])
    def retrieve(self, request: Request, **_: Any) -> Response:
        """Indexes to add and to drop, from all that the profiler has recorded up to this moment."""
        database, query = self.get_object(), valid(AdviceQuerySerializer, self.other_params)
        return Response(AdviceSerializer(advise(database, **query)).data)
