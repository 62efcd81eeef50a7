"""A database's autoscaling."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer
from controlplane.times.api import DurationField
from fleet.autoscaling import bounds
from provisioning.models import Database
from provisioning.web.api_actions import validated


class AutoscalingSerializer(StrictSerializer):
    enabled = serializers.BooleanField()
    smallest = serializers.CharField(required=False, max_length=80, help_text="A plan's slug.")
    largest = serializers.CharField(required=False, max_length=80, help_text="A plan's slug.")
    grow_after_minutes = DurationField("minutes", required=False)
    shrink_after_minutes = DurationField("minutes", required=False)
    cool_down_minutes = DurationField("minutes", required=False)
    strain = serializers.CharField(
        read_only=True, help_text="`pressed` (overloaded), `easy` (would fit a smaller plan) or `neither`."
    )
    strain_since = serializers.DateTimeField(read_only=True)
    held_back = serializers.CharField(read_only=True, help_text="Why the change that is due cannot be made.")

    def to_representation(self, instance: Any) -> dict[str, Any]:
        slugs = {name: getattr(instance, name).slug for name in bounds.BOUNDS}
        return super().to_representation(instance) | slugs


class AutoscalingViewSet(TeamViewSet):
    queryset = Database.objects.live().select_related("plan", "deployment")
    serializer_class = AutoscalingSerializer

    def retrieve(self, request: Request, **_: Any) -> Response:
        """The bounds within which Changeover changes the database's plan by itself."""
        return Response(AutoscalingSerializer(bounds.settings_of(self.get_object())).data)

    @extend_schema(description="A field that is left out stays as it is.")
    def update(self, request: Request, **_: Any) -> Response:
        database, given = self.get_object(), validated(request, AutoscalingSerializer)
        return Response(AutoscalingSerializer(bounds.save(self.user, database, **given)).data)


urlpatterns = [
    path("databases/<uuid:pk>/autoscaling/", AutoscalingViewSet.as_view({"get": "retrieve", "put": "update"}))
]
