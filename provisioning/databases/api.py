from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework.decorators import action
from rest_framework.mixins import RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.lists import PolledList
from controlplane.api.serializers import StrictSerializer
from controlplane.times.api import DurationField
from provisioning.databases import lifetimes, services
from provisioning.models import Database, Operation
from provisioning.runtime.operations import Requester
from provisioning.users import connection_strings
from provisioning.web.api_actions import QuoteSerializer, start, start_or_quote, starts_work, validated
from provisioning.web.requests import DeleteSerializer, NewDatabaseSerializer, NothingSerializer
from provisioning.web.responses import ConnectionSerializer, DatabaseSerializer


class DatabaseChangeSerializer(StrictSerializer):
    expires_in_minutes = DurationField(
        "minutes",
        rounds_up=True,
        required=False,
        allow_null=True,
        help_text="Delete the database this long from now. Null means never.",
    )


@extend_schema_serializer(component_name="NewDatabase")
class CreateDatabaseSerializer(NewDatabaseSerializer, DatabaseChangeSerializer):
    pass


class DatabaseViewSet(PolledList, RetrieveModelMixin, TeamViewSet):
    """Your teams' databases."""

    queryset = Database.objects.live().select_related("plan", "deployment")
    serializer_class = DatabaseSerializer
    filterset_fields = ["name"]
    roles = {"connection": Role.MEMBER, "destroy": Role.OWNER}

    @starts_work(CreateDatabaseSerializer, or_200=QuoteSerializer)
    def create(self, request: Request) -> Response:
        """Create a database with its own deployment, or on the plan `sandbox` in a shared deployment."""

        def create(by: Requester, /, **given: Any) -> Operation:
            return services.create_database(
                by, access.acting_team(self.user, given.pop("team", None)), **given
            )

        return start_or_quote(request, CreateDatabaseSerializer, create)

    @extend_schema(request=DatabaseChangeSerializer)
    def partial_update(self, request: Request, **_: Any) -> Response:
        """Extend or remove its automatic deletion. Only owners can add one, or bring it nearer."""
        database, given = self.get_object(), validated(request, DatabaseChangeSerializer)
        if "expires_in_minutes" in given:
            lifetimes.change(self.user, database, given["expires_in_minutes"])
        return Response(DatabaseSerializer(database).data)

    @extend_schema(parameters=[DeleteSerializer])
    @starts_work()
    def destroy(self, request: Request, **_: Any) -> Response:
        """Delete a database. A final backup is kept for a time. Owners only."""
        validated(request, NothingSerializer)
        given = DeleteSerializer(data=request.query_params.dict())
        given.is_valid(raise_exception=True)
        return start(
            request, lambda by: services.delete_database(by, self.get_object(), **given.validated_data)
        )

    @extend_schema(responses=ConnectionSerializer)
    @action(detail=True)
    def connection(self, request: Request, **_: Any) -> Response:
        """The connection string, with its password. Not for viewers."""
        database = self.get_object()
        uris = {
            "uri": connection_strings.connection_uri(database),
            "srv_uri": connection_strings.srv_uri(database),
        }
        return Response(uris, headers={"Cache-Control": "no-store"})


router = SimpleRouter()
router.register("databases", DatabaseViewSet)
urlpatterns = router.urls
