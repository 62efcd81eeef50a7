from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework.decorators import action
from rest_framework.fields import Field
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.models import Role
from controlplane.refusals import Conflict
from provisioning.models import Deployment, DeploymentState, OperationKind
from provisioning.rolling import by_copy, previews, services
from provisioning.rolling.serializers import (
    ChangeVersionSerializer,
    CopyConnectionSerializer,
    FinalizeSerializer,
    PreviewSerializer,
    RestartSerializer,
)
from provisioning.web.api_actions import start, starts_work, validated
from provisioning.web.deployment_routes import DeploymentRoutes
from provisioning.web.requests import NothingSerializer
from provisioning.web.responses import DeploymentSerializer

# The fields that sandbox teams see. Listed by name, so that a new field is for operators only.
FOR_TENANTS = ("id", "topology", "state", "managed", "is_shared", "replica_set", "version", "fcv", "tls")
MEMBER_FOR_TENANTS = ("address", "role", "version", "seen_at", "config", "number", "is_too_stale", "part")


@extend_schema_serializer(component_name="Deployment")
class SeenDeploymentSerializer(DeploymentSerializer):
    """A deployment. For a shared one, only operators see more than its state, version and addresses."""

    def get_fields(self) -> dict[str, Field]:
        """Marks the operator-only fields as nullable in the schema."""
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
    roles = {"copy_connection": Role.MEMBER}

    @starts_work(ChangeVersionSerializer, or_200=PreviewSerializer)
    @action(detail=True, methods=["post"], url_path="change-version")
    def change_version(self, request: Request, **_: Any) -> Response:
        """Change the version, by rolling restart or by copy. `dry_run` returns the steps and checks (200)."""
        deployment, given = self.get_object(), validated(request, ChangeVersionSerializer)
        if given.pop("dry_run"):
            return Response(PreviewSerializer(previews.preview_change(deployment, **given)).data)
        return start(request, lambda by: services.change_version(by, deployment, **given))

    @extend_schema(responses=CopyConnectionSerializer)
    @action(detail=True, url_path="copy-connection")
    def copy_connection(self, request: Request, **_: Any) -> Response:
        """A read-only connection string of the copy that awaits its cutover. Not for viewers."""
        changes = self.get_object().operations.unfinished().filter(kind=OperationKind.CHANGE_VERSION)
        if not (uri := next(map(by_copy.copy_uri, changes), None)):
            raise Conflict("no_copy", "No version change by copy is waiting for its cutover.")
        return Response({"uri": uri}, headers={"Cache-Control": "no-store"})

    @starts_work(FinalizeSerializer)
    @action(detail=True, methods=["post"], url_path="finalize-version")
    def finalize_version(self, request: Request, **_: Any) -> Response:
        """Raise the feature compatibility version (FCV) to the running series. This cannot be undone."""
        deployment, given = self.get_object(), validated(request, FinalizeSerializer)
        return start(request, lambda by: services.finalize_version(by, deployment, **given))

    @starts_work(RestartSerializer)
    @action(detail=True, methods=["post"])
    def restart(self, request: Request, **_: Any) -> Response:
        """Restart every member, one at a time, starting with any that is unhealthy."""
        deployment, given = self.get_object(), validated(request, RestartSerializer)
        return start(request, lambda by: services.restart(by, deployment, **given))

    @starts_work()
    @action(detail=True, methods=["post"], url_path="step-down")
    def step_down(self, request: Request, **_: Any) -> Response:
        """Step the primary down, so that another member becomes primary."""
        deployment = self.get_object()
        validated(request, NothingSerializer)
        return start(request, lambda by: services.step_down(by, deployment))


router = SimpleRouter()
router.register("deployments", DeploymentViewSet)
urlpatterns = router.urls
