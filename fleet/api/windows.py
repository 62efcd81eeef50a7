from typing import Any

from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer
from fleet import maintenance
from fleet.rules.typed_windows import window_from
from provisioning.models import Database
from provisioning.web.api_actions import validated


class MaintenanceWindowSerializer(StrictSerializer):
    day = serializers.CharField(max_length=100, help_text="The day on which it opens, such as sunday.")
    start = serializers.CharField(max_length=100, help_text="Such as 22:30 or 10:30 pm.")
    end = serializers.CharField(max_length=100, help_text="If it is not after `start`, on the next day.")
    time_zone = serializers.CharField(max_length=100, help_text="Such as Europe/Berlin, UTC or UTC+5:30.")


class MaintenanceEditSerializer(StrictSerializer):
    window = MaintenanceWindowSerializer(required=False, allow_null=True, help_text="Null means any time.")
    auto_patch = serializers.BooleanField(required=False)


class MaintenanceSerializer(serializers.Serializer):
    window = MaintenanceWindowSerializer(allow_null=True)
    auto_patch = serializers.BooleanField()
    opens_at = serializers.DateTimeField(allow_null=True, help_text="Of the current or next window.")
    closes_at = serializers.DateTimeField(allow_null=True)
    planned_version = serializers.CharField(allow_null=True, help_text="What a campaign will change it to.")


class MaintenanceViewSet(TeamViewSet):
    queryset = Database.objects.live().select_related("deployment__maintenance")
    serializer_class = MaintenanceSerializer

    @action(detail=True, url_path="maintenance")
    def settings_of(self, request: Request, **_: Any) -> Response:
        """The weekly maintenance window, and whether patch versions are applied by themselves."""
        return _described(self.get_object())

    @extend_schema(request=MaintenanceEditSerializer)
    @settings_of.mapping.patch
    def change(self, request: Request, **_: Any) -> Response:
        """Set either or both."""
        database, given = self.get_object(), validated(request, MaintenanceEditSerializer)
        if "window" in given:
            maintenance.set_window(self.user, database, given["window"] and window_from(**given["window"]))
        if "auto_patch" in given:
            maintenance.set_auto_patch(self.user, database, given["auto_patch"])
        return _described(database)


def _described(database: Database) -> Response:
    kept, planned = maintenance.of(database), maintenance.planned(database)
    window = kept.window
    opens_at, closes_at = window.next_opening(timezone.now()) if window else (None, None)
    described = {
        "window": window and window.as_text(),
        "auto_patch": kept.auto_patch,
        "opens_at": opens_at,
        "closes_at": closes_at,
        "planned_version": planned and planned.campaign.version,
    }
    return Response(MaintenanceSerializer(described).data)


router = SimpleRouter()
router.register("databases", MaintenanceViewSet, basename="maintenance")
urlpatterns = router.urls
