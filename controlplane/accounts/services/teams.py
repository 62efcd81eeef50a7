from django.db import transaction

from controlplane.accounts.models import Event, Membership, Role, Team, User
from controlplane.accounts.services.names import clean_name


@transaction.atomic
def create_team(actor: User, name: str) -> Team:
    team = Team.objects.create(name=clean_name(name))
    Membership.objects.create(team=team, user=actor, role=Role.OWNER)
    Event.objects.create(team=team, actor=actor, kind="team.created", message=f"Created the team {team}.")
    return team


def create_own_team(user: User) -> Team:
    return create_team(user, f"{user.email.partition('@')[0][:64]}'s team")
