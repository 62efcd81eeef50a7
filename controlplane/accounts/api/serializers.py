from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from controlplane.accounts.mail import Mailing
from controlplane.accounts.models import Event, Invitation, Membership, Role, Team, User
from controlplane.accounts.services.teams import teams_for
from controlplane.api.serializers import RowSerializer, StrictSerializer
from controlplane.text import bare


class RoleField(serializers.ChoiceField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(Role.choices, **kwargs)

    def to_internal_value(self, data: Any) -> Role:
        name = bare(str(data)).lower()
        if name not in Role.values:
            raise serializers.ValidationError("A role is viewer, member or owner.", "invalid_choice")
        return Role(name)


class TeamSerializer(StrictSerializer, RowSerializer):
    role = RoleField(
        read_only=True, allow_null=True, help_text="Yours; null for an operator outside the team."
    )

    class Meta:
        model = Team
        fields = ["id", "name", "role", "requires_two_factor", "created_at"]


class TeamMemberSerializer(StrictSerializer, serializers.ModelSerializer):
    id = serializers.IntegerField(source="user_id", read_only=True, help_text="The user's id.")
    email = serializers.CharField(source="user.email", read_only=True)
    role = RoleField()
    has_two_factor = serializers.BooleanField(
        read_only=True, allow_null=True, help_text="Null unless you are an owner."
    )

    class Meta:
        model = Membership
        fields = ["id", "email", "role", "has_two_factor", "created_at"]


class InvitationSerializer(StrictSerializer, serializers.ModelSerializer):
    email = serializers.CharField()
    role = RoleField(default=Role.MEMBER)
    invited_by = serializers.CharField(source="invited_by.email", read_only=True)

    class Meta:
        model = Invitation
        fields = ["id", "email", "role", "invited_by", "created_at", "expires_at"]
        read_only_fields = ["expires_at"]


class IssuedInvitationSerializer(InvitationSerializer):
    link = serializers.URLField(help_text="Shown only here. Pass it on if the mail was not sent.")
    mail = serializers.ChoiceField(Mailing.choices)

    class Meta(InvitationSerializer.Meta):
        fields = [*InvitationSerializer.Meta.fields, "link", "mail"]


class MeSerializer(serializers.ModelSerializer):
    name = serializers.CharField(source="__str__", help_text="The address, or a service account's name.")
    is_service_account = serializers.BooleanField()
    teams = serializers.SerializerMethodField()

    class Meta:
        model = User
        fields = ["id", "email", "name", "is_operator", "is_service_account", "teams"]

    @extend_schema_field(TeamSerializer(many=True))
    def get_teams(self, user: User) -> Any:
        return TeamSerializer(teams_for(user).filter(memberships__user=user).order_by("name"), many=True).data


class EventSerializer(RowSerializer):
    actor = serializers.CharField(
        source="actor.email", allow_null=True, help_text="Null if Changeover did it."
    )
    actor_name = serializers.CharField(
        source="actor", allow_null=True, help_text="The address, or a service account's name."
    )
    database = serializers.UUIDField(source="database_id", allow_null=True)
    operation = serializers.UUIDField(source="operation_id", allow_null=True)

    class Meta:
        model = Event
        fields = [
            "id",
            "kind",
            "message",
            "actor",
            "actor_name",
            "team",
            "database",
            "operation",
            "created_at",
        ]
