"""Routes for the release feed, which only operators see."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.viewsets import OperatorViewSet
from controlplane.api.serializers import require_no_fields
from provisioning.catalogue import feed


class ReleaseFeedSerializer(serializers.Serializer):
    schedule = serializers.CharField(
        help_text="daily; on_request while every host listens only on 127.0.0.1; or off"
    )
    is_checking = serializers.BooleanField(help_text="True while a requested check has not finished.")
    checked_at = serializers.DateTimeField(allow_null=True, help_text="When the last check ended.")
    read_at = serializers.DateTimeField(allow_null=True, help_text="When a check last succeeded.")
    error = serializers.CharField(allow_blank=True, help_text="Why the last check failed, if it did.")
    notes = serializers.ListField(
        child=serializers.CharField(),
        help_text="Releases that were not added, and why the default was not changed.",
    )


class ReleaseFeedViewSet(OperatorViewSet):
    serializer_class = ReleaseFeedSerializer

    def retrieve(self, request: Request) -> Response:
        """How the last check of MongoDB's release feed went."""
        return Response(ReleaseFeedSerializer(feed.status()).data)

    @extend_schema(request=None, responses={202: ReleaseFeedSerializer})
    def check(self, request: Request) -> Response:
        """Check the release feed now. Poll `release-feed/` until `is_checking` is false."""
        require_no_fields(request)
        feed.request_check(self.user)
        return Response(ReleaseFeedSerializer(feed.status()).data, status.HTTP_202_ACCEPTED)


urlpatterns = [
    path("release-feed/", ReleaseFeedViewSet.as_view({"get": "retrieve"}), name="release-feed"),
    path("release-feed/check/", ReleaseFeedViewSet.as_view({"post": "check"}), name="release-feed-check"),
]
