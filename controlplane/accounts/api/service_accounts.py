from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.api.serializers import RoleField
from controlplane.accounts.api.teams import InsideTeamViewSet
from controlplane.accounts.models import Membership, Role
from controlplane.accounts.services import service_accounts
from controlplane.accounts.services.tokens import DEFAULT_DAYS, MOST_DAYS
from controlplane.api.serializers import StrictSerializer, require_no_fields, valid
from controlplane.times.api import DurationField

SHOWN_ONCE = "The secret. Shown only here."


class ServiceTokenSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    prefix = serializers.CharField(help_text="The first characters of the secret.")
    created_at = serializers.DateTimeField(source="created")
    expires_at = serializers.DateTimeField(source="expiry")


class IssuedServiceTokenSerializer(ServiceTokenSerializer):
    token = serializers.CharField(help_text=SHOWN_ONCE)


class ServiceAccountSerializer(StrictSerializer):
    id = serializers.IntegerField(source="user_id", read_only=True)
    name = serializers.CharField(source="user.service_name", read_only=True)
    email = serializers.CharField(
        source="user.email", read_only=True, help_text="Identifies it in `actor` and `requested_by`."
    )
    role = RoleField()
    tokens = ServiceTokenSerializer(source="user.live_tokens", many=True, read_only=True)
    created_at = serializers.DateTimeField(read_only=True)


class IssuedServiceAccountSerializer(ServiceAccountSerializer):
    token = serializers.CharField(help_text=SHOWN_ONCE)


class NewServiceTokenSerializer(StrictSerializer):
    expires_in_days = DurationField(
        "days", source="days", min_value=1, max_value=MOST_DAYS, default=DEFAULT_DAYS
    )


class NewServiceAccountSerializer(NewServiceTokenSerializer):
    name = serializers.CharField()
    role = RoleField(default=Role.MEMBER)


class ServiceAccountsViewSet(InsideTeamViewSet):
    """A team's service accounts, with their tokens that have not expired."""

    queryset = Membership.objects.all()
    serializer_class = ServiceAccountSerializer
    roles = {"list": Role.VIEWER, "retrieve": Role.VIEWER}

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return service_accounts.of_team(self.team)

    def _shown(self, account_id: int) -> dict[str, Any]:
        return self.get_serializer(service_accounts.find(self.team, account_id)).data

    def retrieve(self, request: Request, team_id: UUID, account_id: int) -> Response:
        return Response(self._shown(account_id))

    @extend_schema(request=NewServiceAccountSerializer, responses={201: IssuedServiceAccountSerializer})
    def create(self, request: Request, team_id: UUID) -> Response:
        """Create a service account and its first token. For owners, but not service accounts."""
        issued = service_accounts.create(
            self.user, self.team, **valid(NewServiceAccountSerializer, request.data)
        )
        return Response(
            {**self._shown(issued.token.user_id), "token": issued.secret}, status.HTTP_201_CREATED
        )

    def partial_update(self, request: Request, team_id: UUID, account_id: int) -> Response:
        """Change a service account's role. For owners, but not service accounts."""
        account = service_accounts.change_role(self.user, self.team, account_id, self.submitted()["role"])
        return Response(self.get_serializer(account).data)

    def destroy(self, request: Request, team_id: UUID, account_id: int) -> Response:
        """Delete a service account and its tokens. For owners, but not service accounts."""
        require_no_fields(request)
        service_accounts.delete(self.user, self.team, account_id)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=NewServiceTokenSerializer, responses={201: IssuedServiceTokenSerializer})
    def add_token(self, request: Request, team_id: UUID, account_id: int) -> Response:
        """Create another token. The others keep working. For owners, but not service accounts."""
        issued = service_accounts.add_token(
            self.user, self.team, account_id, **valid(NewServiceTokenSerializer, request.data)
        )
        body = {**ServiceTokenSerializer(issued.token).data, "token": issued.secret}
        return Response(body, status.HTTP_201_CREATED)

    def revoke_token(self, request: Request, team_id: UUID, account_id: int, token_id: UUID) -> Response:
        """Revoke a token. For owners, but not service accounts."""
        require_no_fields(request)
        service_accounts.revoke_token(self.user, self.team, account_id, token_id)
        return Response(status=status.HTTP_204_NO_CONTENT)
