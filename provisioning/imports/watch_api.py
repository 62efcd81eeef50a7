"""The routes of the watch on a migration's source."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import require_no_fields
from provisioning.imports import source_watch
from provisioning.models import Database, SourceWatch


class WrittenCollectionSerializer(serializers.Serializer):
    collection = serializers.CharField(help_text="With its database, as in shop.orders.")
    last_at = serializers.DateTimeField(help_text="By the source's clock.")


class SourceWatchSerializer(serializers.ModelSerializer):
    databases = serializers.ListField(child=serializers.CharField())
    written = WrittenCollectionSerializer(many=True, help_text="Since the cutover, the latest first.")

    class Meta:
        model = SourceWatch
        fields = ["databases", "created_at", "ends_at", "checked_at", "trouble", "written"]


class SourceWatchViewSet(TeamViewSet):
    queryset = Database.objects.live()

    @extend_schema(responses=SourceWatchSerializer)
    @action(detail=True, url_path="source-watch")
    def watch(self, request: Request, **_: Any) -> Response:
        """What has been written to a migration's source since the cutover."""
        return Response(SourceWatchSerializer(source_watch.of(self.get_object())).data)

    @extend_schema(request=None, responses={204: None})
    @watch.mapping.delete
    def end_watch(self, request: Request, **_: Any) -> Response:
        """Stop watching the source, and erase its connection string."""
        database = self.get_object()
        require_no_fields(request)
        source_watch.end(database, self.user)
        return Response(status=204)


router = SimpleRouter()
router.register("databases", SourceWatchViewSet, basename="source-watch")
urlpatterns = router.urls
