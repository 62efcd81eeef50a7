from typing import cast

from django.db.models import QuerySet
from rest_framework.generics import ListAPIView

from controlplane.accounts.activity import EventFilter, events_for
from controlplane.accounts.api.serializers import EventSerializer
from controlplane.accounts.models import Event, User


class Events(ListAPIView):
    """The audit log: who did what in your teams, newest first."""

    serializer_class = EventSerializer
    filterset_class = EventFilter
    ordering = ("-created_at", "-pk")

    def get_queryset(self) -> QuerySet[Event]:
        if getattr(self, "swagger_fake_view", False):
            return Event.objects.none()
        return events_for(cast(User, self.request.user)).select_related(None).select_related("actor")
