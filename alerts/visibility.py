"""Which side of an alert a user sees, and answers for."""

from typing import cast
from uuid import UUID

from django.shortcuts import get_object_or_404

from alerts.models import Alert
from alerts.models.alerts import AlertQuerySet
from alerts.rules.audiences import Audience
from controlplane.accounts import access
from controlplane.accounts.models import Membership, Role, User


def side_of(user: User) -> Audience:
    return Audience.OPERATORS if user.is_operator else Audience.TEAM


def alerts_for(user: User) -> AlertQuerySet:
    rows = Alert.objects.shown_to_operators() if user.is_operator else Alert.objects.of(Audience.TEAM)
    return cast(AlertQuerySet, access.visible_to(user, rows))


def fetch(user: User, public_id: UUID, role: Role = Role.VIEWER) -> Alert:
    """Returns the user's side of an alert: 404 if it is another team's, 403 if the role is too low."""
    alert = get_object_or_404(alerts_for(user).with_id(public_id))
    access.require(user, role, alert)
    return alert


def audience_of(user: User, alert: Alert) -> Audience:
    """Returns the audience whose channels this user's acknowledge or snooze silences."""
    if not user.is_operator:
        return Audience.TEAM
    in_team = Membership.objects.filter(user=user, team=alert.team_id).exists()
    # Of an alert that only the team has, there is no other side to answer for.
    if in_team or alert.team_id is None or alert.audience == Audience.TEAM:
        return Audience.EVERYONE
    return Audience.OPERATORS
