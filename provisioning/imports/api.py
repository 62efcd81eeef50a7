from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts import access
from controlplane.accounts.viewsets import TeamViewSet
from provisioning.imports.services import copy_in
from provisioning.models import Database, Operation
from provisioning.runtime.operations import Requester
from provisioning.web.api_actions import QuoteSerializer, start_or_quote, starts_work
from provisioning.web.requests import NewDatabaseSerializer


class CopyInSerializer(NewDatabaseSerializer):
    members = options = None  # type: ignore[assignment]  # DRF's way to leave out a parent's fields.
    uri = serializers.CharField(
        write_only=True, help_text="The source's connection string, with the database to copy in its path."
    )


class CopyInViewSet(TeamViewSet):
    queryset = Database.objects.none()

    @starts_work(CopyInSerializer, or_200=QuoteSerializer)
    def create(self, request: Request) -> Response:
        """Import the database behind a connection string into a new database, and check the copy."""

        def create(by: Requester, /, **given: Any) -> Operation:
            return copy_in(by, access.acting_team(self.user, given.pop("team", None)), **given)

        return start_or_quote(request, CopyInSerializer, create)


router = SimpleRouter()
router.register("databases/copy-in", CopyInViewSet, basename="copy-in")
urlpatterns = router.urls
