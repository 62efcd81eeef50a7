from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts import access
from controlplane.accounts.api import serializers
from controlplane.accounts.models import Invitation, Membership, Role, Team
from controlplane.accounts.services import invitations, teams, two_factor
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import require_no_fields
from controlplane.refusals import Refusal


class AccountsViewSet(ListModelMixin, TeamViewSet):
    def submitted(self, partial: bool = False) -> dict[str, Any]:
        serializer = self.get_serializer(data=self.request.data, partial=partial)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data


class TeamsViewSet(RetrieveModelMixin, AccountsViewSet):
    """Your teams. Operators see all."""

    queryset = Team.objects.all()
    serializer_class = serializers.TeamSerializer
    roles = {"partial_update": Role.OWNER}

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return teams.with_role_of(self.user, queryset)

    @transaction.atomic
    def create(self, request: Request) -> Response:
        """Create a team, with you as its owner."""
        given = self.submitted()
        team = teams.create_team(self.user, given["name"])
        if given.get("requires_two_factor"):
            two_factor.set_required(self.user, team, True)
        body = self.get_serializer(teams.teams_for(self.user).get(pk=team.pk)).data
        return Response(body, status.HTTP_201_CREATED)

    @transaction.atomic
    def partial_update(self, request: Request, pk: UUID) -> Response:
        """Rename a team, or set whether it requires two-factor login. For owners."""
        team, given = self.get_object(), self.submitted(partial=True)
        if not given:
            raise Refusal("required", "Give `name` or `requires_two_factor`.")
        if "requires_two_factor" in given:
            two_factor.set_required(self.user, team, given["requires_two_factor"])
        if "name" in given:
            teams.rename_team(self.user, team, given["name"])
        return Response(self.get_serializer(team).data)


class InsideTeamViewSet(AccountsViewSet):
    """Rows below teams/{team_id}/."""

    @cached_property
    def team(self) -> Team:
        role = self.roles.get(self.action, Role.OWNER)
        return access.fetch(self.user, Team.objects.all(), self.kwargs["team_id"], role)

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return queryset.filter(team=self.team)


class MembersViewSet(InsideTeamViewSet):
    """A team's teammates."""

    queryset = Membership.objects.of_people().select_related("user")
    serializer_class = serializers.TeamMemberSerializer
    roles = {"list": Role.VIEWER, "destroy": Role.VIEWER}

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        people = super().filter_queryset(queryset)
        return two_factor.with_status(people) if access.may(self.user, Role.OWNER, self.team.pk) else people

    def partial_update(self, request: Request, team_id: UUID, user_id: int) -> Response:
        """Change a teammate's role. For owners. The last owner cannot be demoted: 409 `last_owner`."""
        membership = teams.change_role(self.user, self.team, user_id, self.submitted()["role"])
        shown = self.filter_queryset(self.get_queryset()).get(pk=membership.pk)
        return Response(self.get_serializer(shown).data)

    def destroy(self, request: Request, team_id: UUID, user_id: int) -> Response:
        """Remove a teammate (for owners), or leave. The last owner cannot leave: 409 `last_owner`."""
        require_no_fields(request)
        teams.remove_member(self.user, self.team, user_id)
        return Response(status=status.HTTP_204_NO_CONTENT)


class InvitationsViewSet(InsideTeamViewSet):
    """A team's open invitations. For owners."""

    queryset = Invitation.objects.all()
    serializer_class = serializers.InvitationSerializer

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return invitations.open_invitations() & super().filter_queryset(queryset)

    @extend_schema(responses={201: serializers.IssuedInvitationSerializer})
    def create(self, request: Request, team_id: UUID) -> Response:
        """Invite an address, in place of any earlier invitation of it. For owners."""
        issued = invitations.invite(self.user, self.team, **self.submitted())
        body = {**self.get_serializer(issued.invitation).data, "link": issued.link, "mail": issued.mail}
        return Response(body, status.HTTP_201_CREATED)

    def destroy(self, request: Request, team_id: UUID, pk: UUID) -> Response:
        """Revoke an invitation. For owners."""
        require_no_fields(request)
        invitations.revoke(self.user, self.team, pk)
        return Response(status=status.HTTP_204_NO_CONTENT)
