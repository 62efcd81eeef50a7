from uuid import UUID

from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import mixins, serializers

from alerts.models import Alert, Delivery
from controlplane.accounts.viewsets import TeamViewSet


class DeliverySerializer(serializers.ModelSerializer):
    channel_kind = serializers.CharField(source="channel.kind")
    destination = serializers.CharField(source="meter.label", help_text="A routing key or URL is masked.")
    dedup_key = serializers.CharField(
        source="meter.dedup_key", help_text="The same each time that an alert returns."
    )
    alert = serializers.UUIDField(source="alert.public_id", allow_null=True)
    is_test = serializers.BooleanField()
    is_reminder = serializers.BooleanField(
        default=False, help_text="In PagerDuty it is added to the open incident, and pages nobody."
    )

    class Meta:
        model = Delivery
        fields = [
            *(
                "id",
                "state",
                "action",
                "alert",
                "operation",
                "is_test",
                "is_reminder",
                "channel",
                "channel_kind",
                "destination",
                "dedup_key",
            ),
            *("answer", "last_error", "attempts", "created_at", "due_at", "held_until", "sent_at"),
        ]


class DeliveryFilter(filters.FilterSet):
    alert = filters.UUIDFilter(method="of_alert")
    channel = filters.UUIDFilter()
    database = filters.UUIDFilter(method="of_database")
    operation = filters.UUIDFilter()

    class Meta:
        model = Delivery
        fields = ["state", "action"]

    def of_alert(self, rows: QuerySet[Delivery], name: str, public_id: UUID) -> QuerySet[Delivery]:
        return rows.filter(alert__in=Alert.objects.with_id(public_id))

    def of_database(self, rows: QuerySet[Delivery], name: str, pk: UUID) -> QuerySet[Delivery]:
        # With an OR across the two joins, SQL would read every delivery.
        ids = Delivery.objects.values("pk")
        return rows.filter(pk__in=ids.filter(alert__database=pk).union(ids.filter(operation__database=pk)))


class DeliveriesViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TeamViewSet):
    """Messages to your notification channels, newest first. `metered` means not sent; `answer` says why."""

    queryset = Delivery.objects.for_display()
    serializer_class = DeliverySerializer
    filterset_class = DeliveryFilter
