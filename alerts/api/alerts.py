from uuid import UUID

from django.db.models import QuerySet
from django.http import Http404
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from alerts import visibility
from alerts.models import Alert
from alerts.services import responses
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.lists import PolledList
from controlplane.api.serializers import RowSerializer, StrictSerializer, valid
from controlplane.times.api import DurationField


class AlertSerializer(RowSerializer):
    id = serializers.UUIDField(source="public_id")
    title = serializers.CharField(source="__str__")
    advice = serializers.CharField(source="rule.advice")
    unit = serializers.CharField(source="rule.unit")
    acknowledged_by = serializers.EmailField(source="acknowledged_by.email", allow_null=True)

    class Meta:
        model = Alert
        fields = [
            *("id", "kind", "severity", "state", "team", "database", "operation", "subject"),
            *("title", "summary", "advice", "value", "threshold", "unit", "since", "created_at"),
            *("acknowledged_at", "acknowledged_by", "acknowledged_via"),
            *("snoozed_until", "resolved_at", "resolution"),
        ]


class SnoozeSerializer(StrictSerializer):
    minutes = DurationField("minutes", rounds_up=True, help_text="At most 7 days. 0 ends a snooze.")


class AlertFilter(filters.FilterSet):
    # Plain ids: a model choice would tell another team's id from one that does not exist.
    database = filters.UUIDFilter()
    team = filters.UUIDFilter()

    class Meta:
        model = Alert
        fields = ["state", "kind", "severity"]


class AlertsViewSet(PolledList, mixins.RetrieveModelMixin, TeamViewSet):
    """Every alert, newest first, whatever the meter did with it."""

    queryset = Alert.objects.none()
    serializer_class = AlertSerializer
    filterset_class = AlertFilter

    def get_queryset(self) -> QuerySet[Alert]:
        if getattr(self, "swagger_fake_view", False):
            return self.queryset
        return visibility.alerts_for(self.user).select_related("database", "acknowledged_by")

    def get_object(self) -> Alert:
        try:
            alert = visibility.fetch(self.user, UUID(self.kwargs["pk"]))
        except ValueError:
            raise Http404 from None
        self.check_object_permissions(self.request, alert)
        return alert

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def acknowledge(self, request: Request, pk: str) -> Response:
        """Stops reminders of this occurrence on your channels, and acknowledges it in your PagerDuty."""
        alert = self.get_object()
        valid(StrictSerializer, request.data)
        responses.acknowledge(alert, self.user)
        return Response(AlertSerializer(self.get_object()).data)

    @extend_schema(request=SnoozeSerializer)
    @action(["post"], detail=True)
    def snooze(self, request: Request, pk: str) -> Response:
        """Holds this unique alert back from your channels for a while."""
        alert, asked = self.get_object(), valid(SnoozeSerializer, request.data)
        responses.snooze(alert, asked["minutes"], self.user)
        return Response(AlertSerializer(self.get_object()).data)
