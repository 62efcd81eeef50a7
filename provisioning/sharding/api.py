"""Routes that only a sharded cluster has."""

from functools import partial
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.api.serializers import StrictSerializer
from provisioning.domain import cluster
from provisioning.drivers.distribution import MOST_COLLECTIONS
from provisioning.models import Deployment, DeploymentState
from provisioning.sharding import services
from provisioning.web.api_actions import QuoteSerializer, start, start_or_quote, starts_work, validated
from provisioning.web.deployment_routes import DeploymentRoutes
from provisioning.web.requests import PricedSerializer


class ShardCollectionSerializer(StrictSerializer):
    collection = serializers.CharField(
        max_length=1000, help_text="The collection is created if it does not exist."
    )
    key = serializers.ListField(
        child=serializers.CharField(max_length=200),
        max_length=cluster.MAX_KEY_FIELDS,
        help_text="The names of the shard key's fields, in order. A hashed key has one field.",
    )
    strategy = serializers.CharField(max_length=20, help_text=f"{cluster.RANGE} or {cluster.HASH}")


class SwitchBalancerSerializer(StrictSerializer):
    enabled = serializers.BooleanField()


class BalancerSerializer(serializers.Serializer):
    enabled = serializers.BooleanField(source="is_on")
    is_at_work = serializers.BooleanField()


class HoldingSerializer(serializers.Serializer):
    shard = serializers.CharField()
    documents = serializers.IntegerField(help_text="For a time series, the number of buckets.")
    data_bytes = serializers.IntegerField(help_text="Uncompressed.")
    ranges = serializers.IntegerField()


class SpreadSerializer(serializers.Serializer):
    name = serializers.CharField()
    key = serializers.ListField(
        child=serializers.ListField(), allow_null=True, help_text='[[field, 1 or "hashed"], ...], if sharded.'
    )
    shards = HoldingSerializer(many=True)


class DistributionSerializer(serializers.Serializer):
    shards = serializers.ListField(child=serializers.CharField())
    primary_shard = serializers.CharField(
        allow_null=True, help_text="The shard that holds the unsharded collections."
    )
    balancer = BalancerSerializer()
    collections = SpreadSerializer(many=True)
    truncated = serializers.BooleanField(
        help_text=f"True if there are more than {MOST_COLLECTIONS} collections."
    )


class ClusterViewSet(DeploymentRoutes):
    queryset = Deployment.objects.exclude(state=DeploymentState.DELETED)

    @starts_work(PricedSerializer, or_200=QuoteSerializer)
    @action(detail=True, methods=["post"], url_path="shards")
    def add_shard(self, request: Request, **_: Any) -> Response:
        """Add a shard, which is charged for and cannot be removed. The balancer then moves data to it."""
        work = partial(services.add_shard, deployment=self.get_object())
        return start_or_quote(request, PricedSerializer, work)

    @starts_work(ShardCollectionSerializer)
    @action(detail=True, methods=["post"], url_path="shard-collection")
    def shard_collection(self, request: Request, **_: Any) -> Response:
        """Spread a collection over the shards, by range or by hash. It cannot be undone."""
        deployment, given = self.get_object(), validated(request, ShardCollectionSerializer)
        return start(request, lambda by: services.shard_collection(by, deployment, **given))

    @starts_work(SwitchBalancerSerializer)
    @action(detail=True, methods=["post"])
    def balancer(self, request: Request, **_: Any) -> Response:
        """Stop the balancer, or start it."""
        deployment, given = self.get_object(), validated(request, SwitchBalancerSerializer)
        return start(request, lambda by: services.switch_balancer(by, deployment, **given))

    @extend_schema(responses=DistributionSerializer)
    @action(detail=True)
    def distribution(self, request: Request, **_: Any) -> Response:
        """Show how each collection is spread over the shards, sharded collections first."""
        return Response(DistributionSerializer(services.distribution_of(self.get_object())).data)


router = SimpleRouter()
router.register("deployments", ClusterViewSet, basename="cluster")
urlpatterns = router.urls
