"""The base of every route about a deployment."""

from typing import Any

from django.db.models import QuerySet
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.viewsets import GenericViewSet

from controlplane.accounts.viewsets import TeamViewSet
from provisioning.runtime import shared


class DeploymentRoutes(TeamViewSet):
    """Deployments. A sandbox's team can read its shared deployment, but only operators can change that."""

    def get_queryset(self) -> QuerySet:
        if getattr(self, "swagger_fake_view", False):
            return super().get_queryset()
        return shared.visible_deployments(self.user, GenericViewSet.get_queryset(self))

    def check_object_permissions(self, request: Request, obj: Any) -> None:
        if not obj.is_shared:
            super().check_object_permissions(request, obj)
        elif request.method not in SAFE_METHODS:
            shared.require_may_change(self.user, obj)
