"""Routes for hosts, which only operators see."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.models import User
from controlplane.accounts.viewsets import OperatorViewSet
from controlplane.api.serializers import StrictSerializer, require_no_fields
from provisioning.hosts import edits, limitations, reports
from provisioning.models import Host
from provisioning.web.api_actions import validated


class HostSerializer(serializers.ModelSerializer):
    state = serializers.CharField(
        help_text="active, draining, silent (unreachable) or written_off (decommissioned)"
    )
    system = serializers.CharField(allow_blank=True, help_text="Such as debian12-x86_64.")
    members = serializers.IntegerField(source="member_count", help_text="The number of members on the host.")
    used_mb = serializers.IntegerField(help_text="The memory that its members' plans give them.")

    class Meta:
        model = Host
        fields = [
            *("id", "name", "address", "zone", "state", "is_agent", "capacity_mb", "used_mb", "members"),
            *("seen_at", "draining_since", "written_off_at", "system"),
        ]


class DrainSerializer(serializers.Serializer):
    moved = serializers.IntegerField(help_text="Since `draining_since`.")
    moving = serializers.IntegerField()
    waiting = serializers.IntegerField()
    staying = serializers.IntegerField(help_text="Members that a drain cannot move.")


class HostDetailSerializer(HostSerializer):
    drain = serializers.SerializerMethodField()

    class Meta(HostSerializer.Meta):
        fields = [*HostSerializer.Meta.fields, "drain"]

    @extend_schema_field(DrainSerializer(allow_null=True))
    def get_drain(self, host: Host) -> dict[str, int] | None:
        return asdict(progress) if (progress := reports.progress(host)) else None


class HostEditSerializer(StrictSerializer):
    name = serializers.CharField(required=False, max_length=1000)
    zone = serializers.CharField(required=False, allow_blank=True, max_length=1000)
    capacity_mb = serializers.IntegerField(required=False, allow_null=True, help_text="Null means no limit.")


class ResidentSerializer(serializers.Serializer):
    address = serializers.CharField(source="member.address")
    number = serializers.IntegerField(source="member.number")
    role = serializers.CharField(source="member.role")
    memory_mb = serializers.IntegerField(source="member.deployment.memory_mb")
    deployment = serializers.UUIDField(source="member.deployment_id")
    database = serializers.UUIDField(source="database.pk")
    name = serializers.CharField(source="database.name")
    drain_state = serializers.CharField(help_text="In a drain: moving, waiting, failed or staying.")
    detail = serializers.CharField(help_text="Why the member is in that state, and what to do about it.")
    operation = serializers.UUIDField(allow_null=True)


class HostLimitsSerializer(serializers.Serializer):
    limits = serializers.ListField(child=serializers.CharField())


class HostRoutes(OperatorViewSet):
    queryset = Host.objects.all()
    lookup_value_regex = "[0-9a-zA-Z_-]{1,32}"


class HostViewSet(HostRoutes):
    """The machines that members run on. Operators only."""

    serializer_class = HostDetailSerializer

    @property
    def ordering(self) -> tuple[str, ...]:
        return ("address", "pk") if self.action == "members" else ("name", "pk")

    @extend_schema(responses=HostSerializer(many=True))
    def list(self, request: Request) -> Response:
        hosts = reports.with_load(self.paginate_queryset(self.get_queryset()) or [])
        return self.get_paginated_response(HostSerializer(hosts, many=True).data)

    def retrieve(self, request: Request, **_: Any) -> Response:
        return _shown(self.get_object())

    @extend_schema(request=HostEditSerializer)
    def partial_update(self, request: Request, **_: Any) -> Response:
        return _shown(edits.edit(self.user, self.get_object(), validated(request, HostEditSerializer)))

    def destroy(self, request: Request, **_: Any) -> Response:
        """Remove a host that has no members. Its agent stops."""
        host = self.get_object()
        require_no_fields(request)
        edits.remove(self.user, host)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(responses=HostLimitsSerializer)
    @action(detail=False, pagination_class=None)
    def limits(self, request: Request) -> Response:
        """List the features that do not work across hosts, each with its remedy."""
        return Response({"limits": limitations.limits()})

    @extend_schema(responses=ResidentSerializer(many=True))
    @action(detail=True)
    def members(self, request: Request, **_: Any) -> Response:
        """List the host's members, and what a drain does with each."""
        host = self.get_object()
        page = self.paginate_queryset(reports.members_of(host)) or []
        residents = reports.residents(host, page)
        return self.get_paginated_response(ResidentSerializer(residents, many=True).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def drain(self, request: Request, **_: Any) -> Response:
        """Place no new members on the host, and move its replica set members to other hosts."""
        return self._act(edits.drain)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def undrain(self, request: Request, **_: Any) -> Response:
        """Let the host take new members again. Moves that have begun still finish."""
        return self._act(edits.undrain)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="write-off")
    def write_off(self, request: Request, **_: Any) -> Response:
        """Decommission an unreachable host: nothing waits for it any more, and its members are replaced."""
        return self._act(edits.write_off)

    def _act(self, act: Callable[[User, Host], Host]) -> Response:
        host = self.get_object()
        require_no_fields(self.request)
        return _shown(act(self.user, host))


def _shown(host: Host) -> Response:
    return Response(HostDetailSerializer(reports.with_load([host])[0]).data)


router = SimpleRouter()
router.register("hosts", HostViewSet)
urlpatterns = router.urls
