"""The activity feed, for the page and the API."""

from django.db.models import Q, QuerySet
from django_filters import rest_framework as filters

from controlplane.accounts import access
from controlplane.accounts.models import Event, User


def events_for(user: User) -> QuerySet[Event]:
    """Returns the events of the user's teams, and those about the user's own password and tokens."""
    events = Event.objects.all()
    if not user.is_operator:
        # With a subquery beside the OR, PostgreSQL would read the whole fleet's events.
        events = events.filter(Q(team__in=access.team_ids(user.pk)) | Q(team=None, actor=user))
    return events.select_related("actor", "team").order_by("-created_at", "-pk")


class EventFilter(filters.FilterSet):
    team = filters.UUIDFilter("team_id")
    database = filters.UUIDFilter("database_id")
    operation = filters.UUIDFilter("operation_id")
    kind = filters.CharFilter()
