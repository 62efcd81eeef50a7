from collections.abc import Callable
from functools import partial
from typing import Any

import django_filters
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.mixins import RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.models import User
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.lists import PolledList
from controlplane.api.serializers import StrictSerializer
from provisioning.models import Operation
from provisioning.operations import controls
from provisioning.web.api_actions import accepted, validated
from provisioning.web.requests import NothingSerializer
from provisioning.web.responses import OperationSerializer

steers = extend_schema(request=None, responses={202: OperationSerializer})


class ApprovalSerializer(StrictSerializer):
    action = serializers.CharField(max_length=60, help_text="The operation's `asks`.")


class OperationFilter(django_filters.FilterSet):
    # Plain ids: a choice of rows would tell which ids exist in other teams.
    database = django_filters.UUIDFilter()
    deployment = django_filters.UUIDFilter()

    class Meta:
        model = Operation
        fields = ["state", "kind"]


class OperationViewSet(PolledList, RetrieveModelMixin, TeamViewSet):
    """Operations: background work on a database, each with its timeline."""

    queryset = Operation.objects.select_related("requested_by").prefetch_related("steps")
    serializer_class = OperationSerializer
    filterset_class = OperationFilter

    @steers
    @action(detail=True, methods=["post"])
    def pause(self, request: Request, **_: Any) -> Response:
        """Pause a rolling upgrade or restart, once the member that is restarting is back."""
        return self._control(controls.pause)

    @steers
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, **_: Any) -> Response:
        """Resume a paused rolling upgrade or restart."""
        return self._control(controls.resume)

    @steers
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, **_: Any) -> Response:
        """Cancel an operation. A rolling upgrade or restart that has started is rolled back."""
        return self._control(controls.cancel)

    @extend_schema(request=ApprovalSerializer, responses={202: OperationSerializer})
    @action(detail=True, methods=["post"])
    def approve(self, request: Request, **_: Any) -> Response:
        """Approve an operation that is waiting for approval, so that it continues."""
        operation = self.get_object()
        return accepted(controls.approve(self.user, operation, **validated(request, ApprovalSerializer)))

    @steers
    @action(detail=True, methods=["post"], url_path="cut-over")
    def cut_over(self, request: Request, **_: Any) -> Response:
        """Cut over to a copy that follows its source. Stop the writes to a live migration's source first."""
        return self._control(partial(controls.approve, action="cut_over"))

    def _control(self, how: Callable[[User, Operation], Operation]) -> Response:
        operation = self.get_object()
        validated(self.request, NothingSerializer)
        return accepted(how(self.user, operation))


router = SimpleRouter()
router.register("operations", OperationViewSet)
urlpatterns = router.urls
