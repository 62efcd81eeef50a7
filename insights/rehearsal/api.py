"""The route that rehearses a version change."""

from typing import Any

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from controlplane.api.serializers import StrictSerializer
from controlplane.times.api import DurationField
from insights.rehearsal import services
from insights.rehearsal.params import MAX_SECONDS, MIN_SECONDS, USUAL_SECONDS
from provisioning.models import Deployment, DeploymentState
from provisioning.web.api_actions import start, starts_work, validated
from provisioning.web.deployment_routes import DeploymentRoutes


class RehearseSerializer(StrictSerializer):
    version = serializers.CharField(max_length=80)
    record_reads = serializers.BooleanField(
        default=False,
        help_text="Consent to record a sample of the application's reads, with their values, and to replay "
        "them on the copy. It overwrites `system.profile`. The values are discarded when the rehearsal ends.",
    )
    record_seconds = DurationField(
        "seconds",
        min_value=MIN_SECONDS,
        max_value=MAX_SECONDS,
        required=False,
        help_text=f"How long to record. {USUAL_SECONDS} if left out.",
    )


class RehearsalViewSet(DeploymentRoutes):
    queryset = Deployment.objects.exclude(state=DeploymentState.DELETED).exclude(databases__is_scratch=True)

    @starts_work(RehearseSerializer)
    @action(detail=True, methods=["post"])
    def rehearse(self, request: Request, **_: Any) -> Response:
        """Run a version change on a scratch copy. `result` says how it went.

        With `record_reads`, `result.reads` has a `verdict` (`same`, `different`, `nothing_recorded` or
        `nothing_compared`), and in `differences` each query shape whose result, plan or cost differs.
        """
        deployment, given = self.get_object(), validated(request, RehearseSerializer)
        return start(request, lambda by: services.rehearse(by, deployment, **given))


router = SimpleRouter()
router.register("deployments", RehearsalViewSet, "rehearsal")
urlpatterns = router.urls
