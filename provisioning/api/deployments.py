from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema_serializer
from rest_framework.decorators import action
from rest_framework.fields import Field
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from controlplane.accounts.viewsets import TeamViewSet
from provisioning.api.requests import (
    ChangeVersionSerializer,
    FinalizeSerializer,
    NothingSerializer,
    RehearseSerializer,
    RestartSerializer,
)
from provisioning.api.responses import DeploymentSerializer, PreviewSerializer
from provisioning.api.starting import start, starts_work, validated
from provisioning.models import Deployment, DeploymentState
from provisioning.services import previews, restores, rolls, shared

# Named one by one, so that a field that is added later stays the operators'.
FOR_TENANTS = ("id", "topology", "state", "managed", "is_shared", "replica_set", "version", "fcv", "tls")
MEMBER_FOR_TENANTS = ("address", "role", "version", "seen_at", "config", "number", "is_too_stale", "part")


class DeploymentRoutes(TeamViewSet):
    """Whoever has a sandbox can read its shared deployment, and is told why they cannot change it."""

    def get_queryset(self) -> QuerySet:
        if getattr(self, "swagger_fake_view", False):
            return super().get_queryset()
        return shared.with_those_shared(self.user, GenericViewSet.get_queryset(self))

    def check_object_permissions(self, request: Request, obj: Any) -> None:
        if not obj.is_shared:
            super().check_object_permissions(request, obj)
        elif request.method not in SAFE_METHODS:
            shared.require_may_change(self.user, obj)


@extend_schema_serializer(component_name="Deployment")
class SeenDeploymentSerializer(DeploymentSerializer):
    """Of a shared deployment, only operators get more than its state, version and members' addresses."""

    def get_fields(self) -> dict[str, Field]:
        """Tells the schema which can be null."""
        fields = super().get_fields()
        for name in fields.keys() - {*FOR_TENANTS, "members", "options"}:
            fields[name].allow_null = True
        return fields

    def to_representation(self, instance: Deployment) -> dict[str, Any]:
        whole = super().to_representation(instance)
        if not instance.is_shared or self.context["request"].user.is_operator:
            return whole
        members = [_only(MEMBER_FOR_TENANTS, member) for member in whole["members"]]
        return _only(FOR_TENANTS, whole) | {"members": members, "options": {}}


def _only(names: tuple[str, ...], fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value if name in names else None for name, value in fields.items()}


class DeploymentViewSet(ListModelMixin, RetrieveModelMixin, DeploymentRoutes):
    """The processes that serve your databases, as last observed."""

    queryset = (
        Deployment.objects.exclude(state=DeploymentState.DELETED)
        .exclude(databases__is_scratch=True)
        .prefetch_related("members")
    )
    serializer_class = SeenDeploymentSerializer
    filterset_fields = ["version"]

    @starts_work(ChangeVersionSerializer, or_200=PreviewSerializer)
    @action(detail=True, methods=["post"], url_path="change-version")
    def change_version(self, request: Request, **_: Any) -> Response:
        """Roll to another version. With `dry_run`, answer 200 with the plan and change nothing."""
        deployment, given = self.get_object(), validated(request, ChangeVersionSerializer)
        if given.pop("dry_run"):
            return Response(PreviewSerializer(previews.preview_change(deployment, **given)).data)
        return start(request, lambda by: rolls.change_version(by, deployment, **given))

    @starts_work(RehearseSerializer)
    @action(detail=True, methods=["post"])
    def rehearse(self, request: Request, **_: Any) -> Response:
        """Run a version change on a scratch copy of the newest backup. `result` says how it went."""
        deployment, given = self.get_object(), validated(request, RehearseSerializer)
        return start(request, lambda by: restores.rehearse(by, deployment, **given))

    @starts_work(FinalizeSerializer)
    @action(detail=True, methods=["post"], url_path="finalize-version")
    def finalize_version(self, request: Request, **_: Any) -> Response:
        """Raise the compatibility version to the running series. There is no way back afterwards."""
        deployment, given = self.get_object(), validated(request, FinalizeSerializer)
        return start(request, lambda by: rolls.finalize_version(by, deployment, **given))

    @starts_work(RestartSerializer)
    @action(detail=True, methods=["post"])
    def restart(self, request: Request, **_: Any) -> Response:
        """Restart every member, one at a time, starting with any that is in trouble."""
        deployment, given = self.get_object(), validated(request, RestartSerializer)
        return start(request, lambda by: rolls.restart(by, deployment, **given))

    @starts_work()
    @action(detail=True, methods=["post"], url_path="step-down")
    def step_down(self, request: Request, **_: Any) -> Response:
        """Hand the primary over to another member."""
        deployment = self.get_object()
        validated(request, NothingSerializer)
        return start(request, lambda by: rolls.step_down(by, deployment))
