from typing import Any

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.accounts.viewsets import TeamViewSet
from fleet.models import ChangeWatch, WatchVerdict
from provisioning.models import Operation


class ComparedFigureSerializer(serializers.Serializer):
    name = serializers.CharField()
    unit = serializers.CharField(help_text="ms, or %")
    before = serializers.FloatField()
    after = serializers.FloatField()
    operations = serializers.IntegerField(help_text="How many operations `after` is based on.")
    is_worse = serializers.BooleanField()


class ChangeWatchSerializer(serializers.ModelSerializer):
    verdict = serializers.CharField(help_text=", ".join(WatchVerdict.values))
    figures = ComparedFigureSerializer(many=True, help_text="Those with enough traffic to compare.")
    revert = serializers.UUIDField(
        source="revert_id",
        allow_null=True,
        help_text="The change back that Changeover started after a crash.",
    )

    class Meta:
        model = ChangeWatch
        fields = ["verdict", "summary", "figures", "revert", "started_at", "ends_at", "judged_at"]


class ChangeWatchViewSet(TeamViewSet):
    queryset = Operation.objects.all()
    serializer_class = ChangeWatchSerializer

    @action(detail=True)
    def verdict(self, request: Request, **_: Any) -> Response:
        """How crashes, errors and latency after a version change compare with the time before."""
        watch = ChangeWatch.objects.filter(operation=self.get_object()).exclude(started_at=None).first()
        return Response(ChangeWatchSerializer(watch or ChangeWatch(verdict=WatchVerdict.NOT_WATCHED)).data)


router = SimpleRouter()
router.register("operations", ChangeWatchViewSet, basename="change-watch")
urlpatterns = router.urls
