"""Routes for a database's users, and for connecting as one."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.models import Role
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer, require_no_fields
from controlplane.times.api import DurationField
from provisioning.domain import grants, usernames
from provisioning.models import Database, Rights
from provisioning.users import services
from provisioning.users.rules.snippets import READ_PREFERENCES
from provisioning.web.api_actions import validated
from provisioning.web.responses import ConnectionSerializer

USER = "users/(?P<name>[^/]+)"
SECRET = {"Cache-Control": "no-store"}
by_name = extend_schema(parameters=[OpenApiParameter("name", str, "path")])


class NewDatabaseUserSerializer(StrictSerializer):
    name = serializers.CharField(
        max_length=200, help_text=f"Up to {usernames.MAX_LENGTH} characters: a-z, 0-9, - and _."
    )
    rights = serializers.ChoiceField(Rights.choices)
    databases = serializers.ListField(
        child=serializers.CharField(max_length=200),
        required=False,
        allow_empty=False,
        max_length=10 * grants.MAX_NAMED,
        help_text='MongoDB databases, or ["*"] for all. The default is `namespace`, or all for an admin.',
    )
    dry_run = serializers.BooleanField(default=False, help_text="Check the fields, and answer 204.")


class RotationSerializer(StrictSerializer):
    retire_after_minutes = DurationField(
        "minutes",
        required=False,
        allow_null=True,
        min_value=1,
        max_value=services.MAX_OVERLAP_MINUTES,
        help_text="How long the old password keeps working once the new one works. "
        "If omitted, it works until it is retired.",
    )


class RetirementSerializer(StrictSerializer):
    username = serializers.CharField(
        max_length=200, required=False, help_text="Retire only if this is the `old_username`."
    )


class SnippetChoiceSerializer(StrictSerializer):
    user = serializers.CharField(
        max_length=200,
        required=False,
        allow_blank=True,
        help_text="The default is the oldest user that can write.",
    )
    read_preference = serializers.CharField(
        max_length=200, required=False, allow_blank=True, help_text=", ".join(READ_PREFERENCES)
    )


class DatabaseUserSerializer(serializers.Serializer):
    name = serializers.CharField()
    rights = serializers.CharField(allow_null=True, help_text=", ".join(Rights.values))
    databases = serializers.ListField(child=serializers.CharField(), help_text='Names, or ["*"] for all.')
    read_databases = serializers.ListField(
        child=serializers.CharField(), help_text="Further databases that a migrated user only reads."
    )
    state = serializers.CharField(
        help_text="active, or overlapping while two passwords work. Until MongoDB has confirmed a change: "
        "creating, rotating, retiring or removing."
    )
    username = serializers.CharField(source="current", allow_null=True)
    auth_source = serializers.CharField(source="current.account.auth_source", allow_null=True)
    is_brought = serializers.BooleanField(
        source="current.is_brought",
        allow_null=True,
        help_text="It came from a migration's source, and Changeover does not know its password.",
    )
    old_username = serializers.CharField(source="old", allow_null=True)
    retire_at = serializers.DateTimeField(source="old.retire_at", allow_null=True)
    created_at = serializers.DateTimeField(allow_null=True)


class DatabaseUserWithUriSerializer(ConnectionSerializer, DatabaseUserSerializer):
    pass


class DatabaseUsersSerializer(serializers.Serializer):
    next = serializers.CharField(allow_null=True, help_text="The users always fit on one page.")
    results = DatabaseUserSerializer(many=True)


class SnippetSerializer(serializers.Serializer):
    language = serializers.CharField(help_text="shell, python, node or ruby")
    title = serializers.CharField()
    code = serializers.CharField()


class SnippetsSerializer(ConnectionSerializer):
    user = serializers.CharField()
    read_preference = serializers.CharField()
    snippets = SnippetSerializer(many=True)


class LoginViewSet(TeamViewSet):
    """A database's users. A change answers 202 until MongoDB confirms it, and then finishes by itself."""

    queryset = Database.objects.live().select_related("deployment")
    roles = {"user_connection": Role.MEMBER, "snippets": Role.MEMBER}

    @extend_schema(operation_id="databases_users_list", responses=DatabaseUsersSerializer)
    @action(detail=True)
    def users(self, request: Request, **_: Any) -> Response:
        """The database's users, without their passwords."""
        page = {"next": None, "results": services.logins_of(self.get_object())}
        return Response(DatabaseUsersSerializer(page).data)

    @extend_schema(
        request=NewDatabaseUserSerializer,
        responses={201: DatabaseUserWithUriSerializer, 202: DatabaseUserSerializer, 204: None},
    )
    @users.mapping.post
    def add_user(self, request: Request, **_: Any) -> Response:
        """Add a user, with a generated password."""
        database, given = self.get_object(), validated(request, NewDatabaseUserSerializer)
        if given.pop("dry_run"):
            services.check_new(database, **given)
            return Response(status=204)
        return _with_uri(database, services.add(self.user, database, **given), 201)

    @by_name
    @extend_schema(responses=DatabaseUserSerializer)
    @action(detail=True, url_path=USER)
    def one_user(self, request: Request, name: str, **_: Any) -> Response:
        """One user, without its password."""
        return Response(DatabaseUserSerializer(services.named(self.get_object(), name)).data)

    @by_name
    @extend_schema(request=None, responses={204: None, 202: DatabaseUserSerializer})
    @one_user.mapping.delete
    def remove_user(self, request: Request, name: str, **_: Any) -> Response:
        """Remove a user. Its open connections lose their role."""
        database = self.get_object()
        require_no_fields(request)
        left = services.remove(self.user, database, name)
        return Response(DatabaseUserSerializer(left).data, 202) if left else Response(status=204)

    @by_name
    @extend_schema(
        request=RotationSerializer,
        responses={200: DatabaseUserWithUriSerializer, 202: DatabaseUserSerializer},
    )
    @action(detail=True, methods=["post"], url_path=f"{USER}/rotate")
    def rotate(self, request: Request, name: str, **_: Any) -> Response:
        """Give a user a new username and password. The old pair works until it is retired."""
        database, given = self.get_object(), validated(request, RotationSerializer)
        return _with_uri(database, services.rotate(self.user, database, name, **given), 200)

    @by_name
    @extend_schema(request=RetirementSerializer, responses=dict.fromkeys((200, 202), DatabaseUserSerializer))
    @action(detail=True, methods=["post"], url_path=f"{USER}/retire")
    def retire(self, request: Request, name: str, **_: Any) -> Response:
        """End a rotation: the old password stops working, also on open connections."""
        database, given = self.get_object(), validated(request, RetirementSerializer)
        login = services.retire(self.user, database, name, **given)
        return Response(DatabaseUserSerializer(login).data, 200 if login.is_settled else 202)

    @by_name
    @extend_schema(responses=ConnectionSerializer)
    @action(detail=True, url_path=f"{USER}/connection")
    def user_connection(self, request: Request, name: str, **_: Any) -> Response:
        """The user's connection string, with its newest password that works. Not for viewers."""
        database = self.get_object()
        connection = services.connection(database, services.named(database, name).name)
        return Response(ConnectionSerializer(connection).data, headers=SECRET)

    @extend_schema(parameters=[SnippetChoiceSerializer], responses=SnippetsSerializer)
    @action(detail=True)
    def snippets(self, request: Request, **_: Any) -> Response:
        """Code that connects, for the shell, Python, Node and Ruby, with the password. Not for viewers."""
        database, given = self.get_object(), SnippetChoiceSerializer(data=request.query_params.dict())
        given.is_valid(raise_exception=True)
        connection = services.connection(database, **given.validated_data)
        return Response(SnippetsSerializer(connection).data, headers=SECRET)


def _with_uri(database: Database, login: services.Login, status: int) -> Response:
    described = DatabaseUserSerializer(login).data
    if not login.is_settled:
        return Response(described, 202)
    uris = ConnectionSerializer(services.connection(database, login.name)).data
    return Response({**described, **uris}, status, headers=SECRET)


router = SimpleRouter()
router.register("databases", LoginViewSet, basename="login")
urlpatterns = router.urls
