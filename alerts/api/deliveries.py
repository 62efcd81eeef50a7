from django_filters import rest_framework as filters
from rest_framework import mixins, serializers

from alerts.models import Delivery
from controlplane.accounts.viewsets import TeamViewSet


class DeliverySerializer(serializers.ModelSerializer):
    channel_kind = serializers.CharField(source="channel.kind")
    destination = serializers.CharField(source="meter.label", help_text="A routing key is masked.")
    dedup_key = serializers.CharField(source="meter.dedup_key", help_text="The same for one unique alert.")
    is_test = serializers.BooleanField()

    class Meta:
        model = Delivery
        fields = [
            *(
                "id",
                "state",
                "action",
                "alert",
                "is_test",
                "channel",
                "channel_kind",
                "destination",
                "dedup_key",
            ),
            *("answer", "last_error", "attempts", "created_at", "due_at", "held_until", "sent_at"),
        ]


class DeliveryFilter(filters.FilterSet):
    alert = filters.UUIDFilter()
    channel = filters.UUIDFilter()
    database = filters.UUIDFilter("alert__database")

    class Meta:
        model = Delivery
        fields = ["state", "action"]


class DeliveriesViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TeamViewSet):
    """What was sent, held back or failed on your channels, newest first."""

    queryset = Delivery.objects.for_display()
    serializer_class = DeliverySerializer
    filterset_class = DeliveryFilter
