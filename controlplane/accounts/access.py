"""Who may see and do what. Every page and route gets its rows through here."""

from typing import Any, TypeVar
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db.models import IntegerField, Model, QuerySet, UUIDField
from django.shortcuts import get_object_or_404

from controlplane.accounts.models import Membership, Role, Team, User
from controlplane.prepared import prepared
from controlplane.refusals import Refusal

Row = TypeVar("Row", bound=Model)


def visible_to(user: User, rows: QuerySet[Row]) -> QuerySet[Row]:
    """Returns the rows of the user's teams, or all for an operator. A row is a team, or has a `team`."""
    if user.is_operator:
        return rows
    return rows.filter(**{"pk__in" if rows.model is Team else "team__in": _teams_of(user.pk)})


def _teams_of(user_id: Any) -> QuerySet[Membership, UUID]:
    return Membership.objects.filter(user=user_id).values_list("team", flat=True)


team_ids = prepared(IntegerField())(_teams_of)


def may(user: User, role: Role, team_id: UUID | None) -> bool:
    if user.is_operator:
        return True
    return any(Role(actual).includes(role) for actual in _role_in(team_id, user.pk))


@prepared(UUIDField(), IntegerField())
def _role_in(team_id: Any, user_id: Any) -> QuerySet[Membership, str]:
    return Membership.objects.filter(user=user_id, team=team_id).values_list("role", flat=True)


def sees(user: User, row: Any) -> bool:
    """Returns whether `visible_to` would keep the row."""
    return may(user, Role.VIEWER, _team_of(row))


def _team_of(row: Any) -> UUID | None:
    return row.pk if isinstance(row, Team) else row.team_id


def require(user: User, role: Role, row: Any) -> None:
    if not may(user, role, _team_of(row)):
        raise PermissionDenied(f"This needs the {role} role in the team. Ask one of its owners.")


def require_person(user: User) -> None:
    if user.is_service_account:
        raise PermissionDenied(
            "A service account cannot create teams or change who has access. Ask an owner."
        )


def require_manager(user: User, team: Team) -> None:
    """Requires an owner who is a person, so that a service account's leaked token cannot outlast itself."""
    require_person(user)
    require(user, Role.OWNER, team)


def require_operator(user: User | None) -> None:
    if not (user and user.is_operator):
        raise PermissionDenied("Only operators can do this.")


def fetch(user: User, rows: QuerySet[Row], pk: Any, role: Role = Role.VIEWER) -> Row:
    """Returns one row, or raises 404 if it is another team's, 403 if the user's role is too low."""
    row = get_object_or_404(visible_to(user, rows), pk=pk)
    require(user, role, row)
    return row


def acting_team(user: User, team_id: UUID | None, role: Role = Role.MEMBER) -> Team:
    """Returns the team to create something in. Only a user who has several must name it."""
    if team_id:
        return fetch(user, Team.objects.all(), team_id, role)
    teams = list(Team.objects.filter(memberships__user=user)[:2])
    if len(teams) != 1:
        cause = "You belong to several teams; name one." if teams else "You belong to no team; create one."
        raise Refusal("team_required", cause, field="team")
    require(user, role, teams[0])
    return teams[0]
