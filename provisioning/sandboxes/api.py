"""Shared deployments and what they hold, for operators."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.viewsets import OperatorViewSet
from controlplane.api.serializers import StrictSerializer
from provisioning.runtime import shared
from provisioning.sandboxes import recovery
from provisioning.web.api_actions import start, starts_work, validated
from provisioning.web.responses import DatabaseSerializer


class SharedDeploymentSerializer(serializers.Serializer):
    id = serializers.UUIDField(source="deployment_id", help_text="The deployment's id.")
    database = serializers.UUIDField(
        source="pk", help_text="The id of the deployment's own database, which has its backups and alerts."
    )
    name = serializers.CharField()
    plan = serializers.CharField(source="plan.slug")
    state = serializers.CharField()
    version = serializers.CharField(source="deployment.version")
    sandboxes = serializers.IntegerField(source="held")
    places = serializers.IntegerField(source="plan.sandboxes")
    stored_bytes = serializers.IntegerField(
        source="held_bytes", help_text="The bytes that count towards the sandboxes' quotas."
    )
    created_at = serializers.DateTimeField()


class RecoverSerializer(StrictSerializer):
    backup = serializers.UUIDField(
        required=False,
        allow_null=True,
        help_text="A backup of the deployment's own database. Omit it only if there is none.",
    )


class SharedDeploymentViewSet(ListModelMixin, RetrieveModelMixin, OperatorViewSet):
    """The deployments that hold sandboxes. Operators only."""

    queryset = shared.own_databases().select_related("plan", "deployment")
    serializer_class = SharedDeploymentSerializer
    filter_backends = []
    lookup_field, lookup_url_kwarg = "deployment_id", "id"

    @extend_schema(responses=DatabaseSerializer(many=True))
    @action(detail=True)
    def sandboxes(self, request: Request, **_: Any) -> Response:
        """List the shared deployment's sandboxes, newest first."""
        held = self.get_object().deployment.databases.sandboxes().select_related("plan")
        return self.get_paginated_response(DatabaseSerializer(self.paginate_queryset(held), many=True).data)

    @starts_work(RecoverSerializer)
    @action(detail=True, methods=["post"])
    def recover(self, request: Request, **_: Any) -> Response:
        """Recover from a lost server: restore a backup to a new shared deployment, and move the sandboxes."""
        lost, given = self.get_object(), validated(request, RecoverSerializer)
        return start(request, lambda by: recovery.recover(by, lost, **given))


router = SimpleRouter()
router.register("shared-deployments", SharedDeploymentViewSet, basename="shared")
urlpatterns = router.urls
