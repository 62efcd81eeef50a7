from typing import Any

import django_filters
from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.models import Role
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import RowSerializer, require_no_fields
from provisioning.backups import services
from provisioning.backups.downloads import download_response
from provisioning.models import Backup, Occasion
from provisioning.web.api_actions import start, starts_work, validated
from provisioning.web.requests import NothingSerializer


class DownloadSerializer(serializers.Serializer):
    bytes = serializers.IntegerField()
    sha256 = serializers.CharField()


class BackupSerializer(RowSerializer):
    occasion = serializers.CharField(help_text=", ".join(Occasion.values))
    download = DownloadSerializer(allow_null=True, help_text="Null until the download has been prepared.")

    class Meta:
        model = Backup
        fields = [
            *("id", "database", "operation", "occasion", "consistent_at", "version", "fcv", "member"),
            *(
                "locked_seconds",
                "file_bytes",
                "stored_bytes",
                "sha256",
                "proven_at",
                "kept_until",
                "download",
                "is_damaged",
                "shard_keys",
                "created_at",
            ),
        ]


class BackupFilter(django_filters.FilterSet):
    database = django_filters.UUIDFilter()


class BackupViewSet(ListModelMixin, RetrieveModelMixin, TeamViewSet):
    """Completed backups, including those of deleted databases."""

    queryset = Backup.objects.good().select_related("database")
    serializer_class = BackupSerializer
    filterset_class = BackupFilter
    roles = {"download": Role.MEMBER, "destroy": Role.OWNER}

    def destroy(self, request: Request, **_: Any) -> Response:
        """Delete a backup before it expires. Owners only."""
        require_no_fields(request)
        services.delete(self.user, self.get_object())
        return Response(status=204)

    @starts_work()
    @action(detail=True, methods=["post"])
    def drill(self, request: Request, **_: Any) -> Response:
        """Run a test restore: restore the backup to a temporary server, check it, and remove the server."""
        backup = self.get_object()
        validated(request, NothingSerializer)
        return start(request, lambda by: services.drill(by, backup))

    @starts_work()
    @action(detail=True, methods=["post"], url_path="prepare-download")
    def prepare_download(self, request: Request, **_: Any) -> Response:
        """Convert the backup into an archive for mongorestore."""
        backup = self.get_object()
        validated(request, NothingSerializer)
        return start(request, lambda by: services.prepare_download(by, backup))

    @extend_schema(responses={(200, "application/gzip"): OpenApiTypes.BINARY})
    @action(detail=True)
    def download(self, request: Request, **_: Any) -> HttpResponseBase:
        """Download the prepared archive. Not for viewers."""
        return download_response(self.user, self.get_object())

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # A client that asks for the archive's own type is no reason for a 406.
        return super().perform_content_negotiation(request, force or self.action == "download")


router = SimpleRouter()
router.register("backups", BackupViewSet)
urlpatterns = router.urls
