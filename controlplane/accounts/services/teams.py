from uuid import UUID

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery
from django.shortcuts import get_object_or_404

from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Invitation, Membership, Role, Team, User
from controlplane.accounts.services.names import clean_name
from controlplane.refusals import Conflict

MOST_CHOICES = 100


def teams_for(user: User) -> QuerySet[Team]:
    return with_role_of(user, access.visible_to(user, Team.objects.all()))


def choices_for(user: User, also: UUID | None = None) -> list[Team]:
    """Returns a dropdown's teams: the user's own, `also`, and for an operator some more."""
    visible = access.visible_to(user, Team.objects.all())
    own = Membership.objects.filter(user=user).values_list("team", flat=True)
    first = visible.order_by("name", "pk").values_list("pk", flat=True)[:MOST_CHOICES]
    return list(visible.filter(pk__in=[also, *own, *first]).order_by("name", "pk"))


def with_role_of(user: User, teams: QuerySet[Team]) -> QuerySet[Team]:
    """Annotates each team with the user's `role`, which is None for an operator outside the team."""
    role = Membership.objects.filter(user=user, team=OuterRef("pk")).values("role")
    return teams.annotate(role=Subquery(role))


@transaction.atomic
def create_team(actor: User, name: str) -> Team:
    access.require_person(actor)
    team = Team.objects.create(name=clean_name(name))
    Membership.objects.create(team=team, user=actor, role=Role.OWNER)
    record_event(team, "team.created", f"Created the team {team}.", actor)
    return team


def create_own_team(user: User) -> Team:
    return create_team(user, f"{user.email.partition('@')[0][:64]}'s team")


def lock(team: Team) -> Team:
    """Locks the team's row until the transaction ends, and returns the team as it is now."""
    # The full lock would wait for every transaction that has added a row of the team, and so deadlock.
    return Team.objects.select_for_update(no_key=True).get(pk=team.pk)


@transaction.atomic
def rename_team(actor: User, team: Team, name: str) -> None:
    access.require(actor, Role.OWNER, team)
    before, team.name = team.name, clean_name(name)
    if team.name != before:
        team.save(update_fields=["name"])
        message = f"Renamed the team {before} to {team}."
        record_event(team, "team.renamed", message, actor)


@transaction.atomic
def change_role(actor: User, team: Team, user_id: int, role: Role) -> Membership:
    lock(team)
    access.require_manager(actor, team)
    return set_role(actor, _membership(team, user_id), role)


def set_role(actor: User, membership: Membership, role: Role) -> Membership:
    """Changes a role. The caller has locked the team and checked the actor."""
    if membership.role != role:
        _release_ownership(membership)
        message = f"Changed the role of {membership.user} from {membership.role} to {role}."
        membership.role = role
        membership.save(update_fields=["role"])
        record_event(membership.team, "team.role_changed", message, actor)
    return membership


@transaction.atomic
def remove_member(actor: User, team: Team, user_id: int) -> None:
    """Removes a user from the team. Owners remove anyone, and anyone can leave."""
    lock(team)
    access.require_person(actor)
    leaves = user_id == actor.pk
    access.require(actor, Role.VIEWER if leaves else Role.OWNER, team)
    membership = _membership(team, user_id)
    _release_ownership(membership)
    membership.delete()
    message = "Left the team." if leaves else f"Removed {membership.user} from the team."
    record_event(team, "team.member_removed", message, actor)


def _membership(team: Team, user_id: int) -> Membership:
    # A lookup by primary key copes with a number too large for SQL; one by foreign key does not.
    return get_object_or_404(team.memberships.of_people(), user__in=User.objects.filter(pk=user_id))


def _release_ownership(membership: Membership) -> None:
    if membership.role != Role.OWNER or membership.user.is_service_account:
        return
    if not membership.team.memberships.of_people().filter(role=Role.OWNER).exclude(pk=membership.pk).exists():
        raise Conflict(
            "last_owner",
            f"{membership.user} is the only owner of {membership.team}. Make someone else an owner first.",
        )
    # They have seen these links, and could come back through one.
    Invitation.objects.filter(team=membership.team, invited_by=membership.user).delete()
