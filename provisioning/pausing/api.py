from typing import Any

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.viewsets import TeamViewSet
from provisioning.models import Database
from provisioning.pausing import services
from provisioning.web.api_actions import QuoteSerializer, start_or_quote, starts_work
from provisioning.web.requests import PricedSerializer
from provisioning.web.responses import DatabaseSerializer


class PauseSerializer(PricedSerializer):
    backup = serializers.BooleanField(
        required=False, help_text="Back up first. The default is true if backups are scheduled."
    )


class PausingViewSet(TeamViewSet):
    queryset = Database.objects.live().select_related("plan", "deployment")
    serializer_class = DatabaseSerializer

    @starts_work(PauseSerializer, or_200=QuoteSerializer)
    @action(["post"], detail=True)
    def pause(self, request: Request, **_: Any) -> Response:
        """Stop a dedicated database. It keeps its data and connection string, and only storage is billed."""
        database = self.get_object()
        return start_or_quote(
            request, PauseSerializer, lambda by, **given: services.pause(by, database, **given)
        )

    @starts_work(PricedSerializer, or_200=QuoteSerializer)
    @action(["post"], detail=True)
    def resume(self, request: Request, **_: Any) -> Response:
        """Start a paused database again."""
        database = self.get_object()
        return start_or_quote(request, PricedSerializer, lambda by: services.resume(by, database))


router = SimpleRouter()
router.register("databases", PausingViewSet)
urlpatterns = router.urls
