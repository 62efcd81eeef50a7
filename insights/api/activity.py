from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import require_no_fields
from insights import activity
from insights.churn.findings import current_churn
from insights.models import Churn
from provisioning.models import Database


class RunningOperationSerializer(serializers.Serializer):
    id = serializers.CharField(help_text="Not MongoDB's `opid`, which can come again.")
    member = serializers.CharField()
    user = serializers.CharField()
    kind = serializers.CharField(help_text="Such as find, update or aggregate.")
    collection = serializers.CharField()
    seconds = serializers.FloatField()
    client = serializers.CharField()
    application = serializers.CharField()
    plan = serializers.CharField()
    command = serializers.CharField(help_text=f"Cut at {activity.MAX_COMMAND_LENGTH} characters.")
    progress = serializers.CharField()
    waits_for_lock = serializers.BooleanField()
    is_ending = serializers.BooleanField(help_text="It has been killed, and has not noticed yet.")


class RunningOperationsSerializer(serializers.Serializer):
    results = RunningOperationSerializer(many=True, source="operations")
    truncated = serializers.BooleanField(help_text=f"More than {activity.MOST_SHOWN} are running.")
    silent = serializers.ListField(child=serializers.CharField(), help_text="Members that did not answer.")


class ChurnSerializer(serializers.ModelSerializer):
    addresses = serializers.ListField(child=serializers.CharField(), help_text="The busiest first.")

    class Meta:
        model = Churn
        fields = ["application", "driver", "addresses", "logins_per_minute", "sentence", "measured_at"]


class ConnectionChurnSerializer(serializers.Serializer):
    results = ChurnSerializer(many=True)


class ActivityViewSet(TeamViewSet):
    queryset = Database.objects.live().select_related("deployment")

    @extend_schema(responses=RunningOperationsSerializer)
    def operations(self, request: Request, **_: Any) -> Response:
        """What the database's users are running now on every data member, the longest first."""
        return Response(RunningOperationsSerializer(activity.of(self.get_object())).data)

    @extend_schema(request=None, responses={202: RunningOperationSerializer})
    def kill(self, request: Request, operation: str, **_: Any) -> Response:
        """Kill one. What it has written outside a transaction stays written."""
        database = self.get_object()
        require_no_fields(request)
        killed = activity.kill(self.user, database, operation)
        return Response(RunningOperationSerializer(killed).data, status.HTTP_202_ACCEPTED)

    @extend_schema(responses=ConnectionChurnSerializer)
    def churn(self, request: Request, **_: Any) -> Response:
        """The applications that open a connection for each job, the worst first."""
        return Response(ConnectionChurnSerializer({"results": current_churn([self.get_object().pk])}).data)


urlpatterns = [
    path(
        "databases/<uuid:pk>/running-operations/",
        ActivityViewSet.as_view({"get": "operations"}),
        name="running-operations",
    ),
    path(
        "databases/<uuid:pk>/running-operations/<str:operation>/kill/",
        ActivityViewSet.as_view({"post": "kill"}),
        name="kill-running-operation",
    ),
    path("databases/<uuid:pk>/connection-churn/", ActivityViewSet.as_view({"get": "churn"}), name="churn"),
]
