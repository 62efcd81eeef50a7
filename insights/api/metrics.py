from typing import Any, cast

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from rest_framework.request import Request
from rest_framework.views import APIView

from controlplane.accounts import access
from controlplane.accounts.models import User
from insights import prometheus


class MetricsView(APIView):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Scrapers accept no JSON, which only errors are written in."""
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(responses={(200, "text/plain"): str})
    def get(self, request: Request) -> HttpResponse:
        """The fleet and the control plane, in Prometheus's text format. Operators only."""
        access.require_operator(cast(User, request.user))
        return HttpResponse(prometheus.exposition(), content_type=CONTENT_TYPE_PLAIN_0_0_4)
