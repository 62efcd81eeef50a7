from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts import access
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer
from insights.watching import services
from provisioning.models import Database, Deployment
from provisioning.web.api_actions import validated
from provisioning.web.responses import DeploymentSerializer


class ConnectionStringSerializer(StrictSerializer):
    uri = serializers.CharField(help_text="A connection string, for a user with the role clusterMonitor.")


class WatchSerializer(ConnectionStringSerializer):
    name = serializers.CharField()
    team = serializers.UUIDField(required=False, help_text="Needed only if you belong to several.")


class WatchedSerializer(DeploymentSerializer):
    database = serializers.UUIDField(source="databases.get.pk")

    class Meta(DeploymentSerializer.Meta):
        fields = [*DeploymentSerializer.Meta.fields, "database"]


class WatchViewSet(TeamViewSet):
    queryset = Deployment.objects.all()
    serializer_class = WatchedSerializer

    @extend_schema(request=WatchSerializer, responses={201: WatchedSerializer})
    def create(self, request: Request) -> Response:
        """Watch a deployment that runs elsewhere, without managing it. Operators only."""
        access.require_operator(self.user)
        given = validated(request, WatchSerializer)
        database = services.watch(self.user, given["name"], given["uri"], given.get("team"))
        return Response(WatchedSerializer(database.deployment).data, status.HTTP_201_CREATED)

    @extend_schema(request=ConnectionStringSerializer)
    def update(self, request: Request, **_: Any) -> Response:
        """Replace the connection string of a watched deployment, and keep its history. Operators only."""
        database = get_object_or_404(Database.objects.live(), deployment=self.get_object())
        access.require_operator(self.user)
        services.reconnect(self.user, database, validated(request, ConnectionStringSerializer)["uri"])
        return Response(WatchedSerializer(self.get_object()).data)
