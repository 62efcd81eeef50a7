from uuid import UUID

from django.db.models import QuerySet
from django.http import Http404
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from alerts import visibility
from alerts.links import subject_of
from alerts.models import Alert
from alerts.services import responses
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.lists import PolledList
from controlplane.api.serializers import RowSerializer, StrictSerializer, valid
from controlplane.times.api import DurationField


class AlertLinkSerializer(serializers.Serializer):
    """The page that the alert is about: its operation, its host, a chart or another tab of its database."""

    label = serializers.CharField()  # type: ignore[assignment]
    url = serializers.URLField()


class AlertSerializer(RowSerializer):
    id = serializers.UUIDField(source="public_id")
    title = serializers.CharField(source="__str__")
    advice = serializers.SerializerMethodField(help_text="What you can do about it.")
    link = serializers.SerializerMethodField(help_text="Null if its database has been deleted.")
    unit = serializers.CharField(source="rule.unit")
    acknowledged_by = serializers.EmailField(source="acknowledged_by.email", allow_null=True)

    class Meta:
        model = Alert
        fields = [
            *("id", "kind", "severity", "state", "team", "database", "operation", "subject"),
            *("title", "summary", "advice", "link", "value", "threshold", "unit", "since", "created_at"),
            *("acknowledged_at", "acknowledged_by", "acknowledged_via"),
            *("snoozed_until", "resolved_at", "resolution"),
        ]

    def get_advice(self, alert: Alert) -> str:
        return alert.advice_for(visibility.side_of(self.context["request"].user))

    @extend_schema_field(AlertLinkSerializer(allow_null=True))
    def get_link(self, alert: Alert) -> dict[str, str] | None:
        link = subject_of(alert)
        return {"label": link.label, "url": link.url} if link else None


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
    """Every alert, newest first, whether or not it was sent to a notification channel."""

    queryset = Alert.objects.none()
    serializer_class = AlertSerializer
    filterset_class = AlertFilter

    def get_queryset(self) -> QuerySet[Alert]:
        if getattr(self, "swagger_fake_view", False):
            return self.queryset
        return visibility.alerts_for(self.user).with_database().select_related("acknowledged_by")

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
        return Response(self.get_serializer(self.get_object()).data)

    @extend_schema(request=SnoozeSerializer)
    @action(["post"], detail=True)
    def snooze(self, request: Request, pk: str) -> Response:
        """Stops sending this alert to your notification channels for a while, even if it returns."""
        alert, asked = self.get_object(), valid(SnoozeSerializer, request.data)
        responses.snooze(alert, asked["minutes"], self.user)
        return Response(self.get_serializer(self.get_object()).data)
