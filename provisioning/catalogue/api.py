from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.viewsets import CatalogueViewSet
from controlplane.api.serializers import StrictSerializer, require_no_fields
from provisioning.catalogue import feed_api, version_edits
from provisioning.models.catalogue import Channel, FeedRelease, Source, Version
from provisioning.web.api_actions import validated
from provisioning.web.responses import SupportFields

ORIGIN = ["url", "sha256", "folder"]


class VersionSerializer(SupportFields):
    """Only operators see `url`, `sha256` and `folder`."""

    systems = serializers.SerializerMethodField(
        help_text="The operating systems that have an official build of this version."
    )

    class Meta:
        model = Version
        fields = ["version", "channel", "is_default", "is_pinned", "warning", "source", *ORIGIN]
        fields += ["systems", *SupportFields.NAMES]

    def get_systems(self, row: Version) -> list[str]:
        return sorted(FeedRelease.builds_of(row.version)) if row.source == Source.OFFICIAL else []

    def to_representation(self, instance: Version) -> dict[str, Any]:
        hidden = [] if self.context["request"].user.is_operator else ORIGIN
        return {
            name: value for name, value in super().to_representation(instance).items() if name not in hidden
        }


def _optional_text(help_text: str, max_length: int = 1000) -> serializers.CharField:
    return serializers.CharField(required=False, allow_blank=True, max_length=max_length, help_text=help_text)


class VersionEditSerializer(StrictSerializer):
    channel = serializers.ChoiceField(Channel.choices, required=False)
    is_default = serializers.BooleanField(required=False)
    is_pinned = serializers.BooleanField(
        required=False, help_text="Keeps this version the default when a newer patch is added."
    )
    warning = _optional_text(
        "Shown to whoever chooses this version. For a withdrawn version, it is the reason.", 300
    )
    url = _optional_text("A tarball's URL.")
    sha256 = _optional_text("The tarball's checksum. A line of a .sha256 file will do.")
    folder = _optional_text("A folder on the host that holds bin/mongod or mongod.")

    def get_fields(self) -> dict[str, serializers.Field]:
        # A declared field of this name would hide Field.source.
        source = serializers.ChoiceField(
            Source.choices, required=False, help_text="If left out, it follows from `url` or `folder`."
        )
        return super().get_fields() | {"source": source}


class NewVersionSerializer(VersionEditSerializer):
    version = serializers.CharField(max_length=100, help_text="Such as 8.0.23 or 8.2.0-rc1.")


class VersionViewSet(CatalogueViewSet):
    """The catalogue of MongoDB versions, oldest first. Only operators change it."""

    queryset = Version.objects.all()
    serializer_class = VersionSerializer
    filterset_fields = ["channel"]
    ordering = ("sort_key",)
    lookup_field = "version"
    lookup_value_regex = "[^/]+"

    def get_object(self) -> Version:
        return version_edits.entry(self.kwargs["version"])

    @extend_schema(request=NewVersionSerializer)
    def create(self, request: Request) -> Response:
        row = version_edits.add_version(self.user, **validated(request, NewVersionSerializer))
        return Response(self.get_serializer(row).data, status.HTTP_201_CREATED)

    @extend_schema(request=VersionEditSerializer)
    def partial_update(self, request: Request, version: str) -> Response:
        row = version_edits.edit_version(self.user, version, **validated(request, VersionEditSerializer))
        return Response(self.get_serializer(row).data)

    def destroy(self, request: Request, version: str) -> Response:
        require_no_fields(request)
        version_edits.delete_version(self.user, version)
        return Response(status=status.HTTP_204_NO_CONTENT)


router = SimpleRouter()
router.register("versions", VersionViewSet)
urlpatterns = [*router.urls, *feed_api.urlpatterns]
