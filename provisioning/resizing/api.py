"""The route that moves a database to another plan."""

from functools import partial
from typing import Any

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.viewsets import TeamViewSet
from provisioning.models import Database
from provisioning.resizing import services
from provisioning.web.api_actions import QuoteSerializer, start_or_quote, starts_work
from provisioning.web.requests import PricedSerializer


class ChangePlanSerializer(PricedSerializer):
    plan = serializers.CharField(max_length=80, help_text="A plan's slug.")


class ChangePlanViewSet(TeamViewSet):
    queryset = Database.objects.live()

    @starts_work(ChangePlanSerializer, or_200=QuoteSerializer)
    @action(detail=True, methods=["post"], url_path="change-plan")
    def change_plan(self, request: Request, **_: Any) -> Response:
        """Resize the running members to another plan of the same layout, with no restart."""
        work = partial(services.change_plan, database=self.get_object())
        return start_or_quote(request, ChangePlanSerializer, work)


router = SimpleRouter()
router.register("databases", ChangePlanViewSet, basename="plan-change")
urlpatterns = router.urls
