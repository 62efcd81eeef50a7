"""Routes that change a deployment's members and oplog."""

from collections.abc import Callable
from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.api.serializers import StrictSerializer, require_no_fields
from provisioning.domain.layout import MAX_MEMBERS
from provisioning.membership import services
from provisioning.membership.rules.checks import MIN_OPLOG_MB
from provisioning.models import Deployment, DeploymentState
from provisioning.web.api_actions import CostSerializer, start, starts_work, validated
from provisioning.web.deployment_routes import DeploymentRoutes
from provisioning.web.requests import SeatSerializer
from provisioning.web.responses import CheckSerializer

MEMBER = r"members/(?P<number>[0-9]{1,5})"
by_number = extend_schema(
    parameters=[
        OpenApiParameter("number", int, "path", description="The member's `number`, not its position.")
    ]
)


class ShapeRequestSerializer(StrictSerializer):
    dry_run = serializers.BooleanField(default=False, help_text="Only answer with the checks and the cost.")


class ConvertSerializer(ShapeRequestSerializer):
    members = serializers.ListField(
        child=SeatSerializer(),
        required=False,
        allow_null=True,
        max_length=MAX_MEMBERS,
        help_text="All members of the new replica set. The default is three. "
        "The existing server gets the highest priority.",
    )


class MemberRequestSerializer(ShapeRequestSerializer, SeatSerializer):
    """A member's configuration, in the fields of MongoDB's replica set configuration."""


class ResizeOplogSerializer(ShapeRequestSerializer):
    size_mb = serializers.IntegerField(help_text=f"For each data member; at least {MIN_OPLOG_MB}.")


class ShapePreviewSerializer(serializers.Serializer):
    ok = serializers.BooleanField(help_text="True if the request would be accepted.")
    title = serializers.CharField()
    checks = CheckSerializer(many=True)
    cost = CostSerializer()


class MembershipViewSet(DeploymentRoutes):
    queryset = Deployment.objects.exclude(state=DeploymentState.DELETED)

    @starts_work(ConvertSerializer, or_200=ShapePreviewSerializer)
    @action(detail=True, methods=["post"])
    def convert(self, request: Request, **_: Any) -> Response:
        """Turn a standalone into a replica set. It restarts once, and its connection string changes."""
        return self._preview_or_start(
            ConvertSerializer, lambda row, given: services.conversion(row, given.get("members"))
        )

    @starts_work(MemberRequestSerializer, or_200=ShapePreviewSerializer)
    @action(detail=True, methods=["post"], url_path="members")
    def add_member(self, request: Request, **_: Any) -> Response:
        """Add a member. It syncs without a vote, and gets its votes and priority once it has caught up."""
        return self._preview_or_start(MemberRequestSerializer, services.addition)

    @by_number
    @starts_work(MemberRequestSerializer, or_200=ShapePreviewSerializer)
    @action(detail=True, methods=["patch"], url_path=MEMBER)
    def member(self, request: Request, number: str, **_: Any) -> Response:
        """Change a member. An omitted field keeps its value, unless that conflicts with a given field."""
        return self._preview_or_start(
            MemberRequestSerializer, lambda row, given: services.alteration(row, int(number), given)
        )

    @by_number
    @starts_work()
    @member.mapping.delete
    def remove_member(self, request: Request, number: str, **_: Any) -> Response:
        """Take a member out of the set, stop it and remove its files. A primary steps down first."""
        deployment = self.get_object()
        require_no_fields(request)
        return start(request, lambda by: services.request(by, services.removal(deployment, int(number))))

    @by_number
    @starts_work(ShapeRequestSerializer, or_200=ShapePreviewSerializer)
    @action(detail=True, methods=["post"], url_path=f"{MEMBER}/resync")
    def resync_member(self, request: Request, number: str, **_: Any) -> Response:
        """Replace a member's data with a fresh copy from the set."""
        return self._preview_or_start(
            ShapeRequestSerializer, lambda row, _: services.resync(row, int(number))
        )

    @starts_work(ResizeOplogSerializer, or_200=ShapePreviewSerializer)
    @action(detail=True, methods=["post"], url_path="resize-oplog")
    def resize_oplog(self, request: Request, **_: Any) -> Response:
        """Resize the oplog of every data member, without a restart."""
        return self._preview_or_start(
            ResizeOplogSerializer, lambda row, given: services.oplog_resize(row, given["size_mb"])
        )

    def _preview_or_start(
        self,
        serializer: type[ShapeRequestSerializer],
        change: Callable[[Deployment, dict[str, Any]], services.ChangeRequest],
    ) -> Response:
        deployment, given = self.get_object(), validated(self.request, serializer)
        if given.pop("dry_run"):
            return Response(ShapePreviewSerializer(services.preview(change(deployment, given))).data)
        return start(self.request, lambda by: services.request(by, change(deployment, given)))


router = SimpleRouter()
router.register("deployments", MembershipViewSet, basename="shape")
urlpatterns = router.urls
