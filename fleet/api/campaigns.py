from collections.abc import Callable
from typing import Any
from uuid import UUID

import django_filters
from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.urls import reverse
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.serializers import BaseSerializer

from controlplane.accounts.models import User
from controlplane.accounts.viewsets import OperatorViewSet
from fleet.api.campaign_serializers import (
    CampaignDetailSerializer,
    CampaignLimitsSerializer,
    CampaignPreviewSerializer,
    CampaignSerializer,
    NewCampaignSerializer,
    NoticeSerializer,
    TargetSerializer,
)
from fleet.campaigns import controls, previews, progress, reports, requests
from fleet.models import Campaign, Notice, Target
from provisioning.web.api_actions import KEY, requester_of, validated
from provisioning.web.requests import NothingSerializer

control_action = extend_schema(request=None, responses={202: CampaignSerializer})


class CampaignViewSet(RetrieveModelMixin, ListModelMixin, OperatorViewSet):
    """Version changes over many deployments. Operators only."""

    queryset = Campaign.objects.select_related("requested_by")
    filterset_fields = ["state", "version", "halted", "is_automatic"]

    def get_serializer_class(self) -> type[BaseSerializer]:
        return CampaignSerializer if self.action == "list" else CampaignDetailSerializer

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # Whoever asks for the report may well accept only CSV.
        return super().perform_content_negotiation(request, force or self.action == "report")

    @extend_schema(
        request=NewCampaignSerializer,
        responses={201: CampaignSerializer, 200: CampaignPreviewSerializer},
        parameters=[KEY],
    )
    def create(self, request: Request) -> Response:
        """Start a campaign. With `dry_run`, answer 200 with the preview and change nothing."""
        given = validated(request, NewCampaignSerializer)
        if given.pop("dry_run"):
            return Response(CampaignPreviewSerializer(previews.preview(requests.draft(**given))).data)
        campaign = requests.start(requester_of(request), **given)
        location = reverse("api:campaign-detail", args=[campaign.pk])
        return Response(CampaignSerializer(campaign).data, 201, headers={"Location": location})

    @extend_schema(request=CampaignLimitsSerializer, responses=CampaignSerializer)
    def partial_update(self, request: Request, **_: Any) -> Response:
        """Change its limits."""
        pk, limits = self.get_object().pk, validated(request, CampaignLimitsSerializer)
        return Response(CampaignSerializer(controls.set_limits(self.user, pk, **limits)).data)

    @control_action
    @action(detail=True, methods=["post"])
    def pause(self, request: Request, **_: Any) -> Response:
        """Start no more changes. Those that have begun continue."""
        return self._control(controls.pause)

    @control_action
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, **_: Any) -> Response:
        """Continue after a pause or a halt."""
        return self._control(controls.resume)

    @control_action
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, **_: Any) -> Response:
        """Cancel the changes that have not begun. Nothing is rolled back."""
        return self._control(controls.cancel)

    @control_action
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, **_: Any) -> Response:
        """Retry the deployments that failed or were blocked, and the notices that did not arrive."""
        return self._control(controls.retry)

    @extend_schema(responses={(200, "text/csv"): str})
    @action(detail=True)
    def report(self, request: Request, **_: Any) -> StreamingHttpResponse:
        """CSV with a row for each database, and what its team was told."""
        return reports.download(self.get_object())

    def _control(self, how: Callable[[User, UUID], Campaign]) -> Response:
        pk = self.get_object().pk
        validated(self.request, NothingSerializer)
        return Response(CampaignSerializer(how(self.user, pk)).data, 202)


class PartViewSet(ListModelMixin, OperatorViewSet):
    ordering = ("id",)
    rows_of: Callable[[Campaign], QuerySet]

    def get_queryset(self) -> QuerySet:
        if getattr(self, "swagger_fake_view", False):
            return super().get_queryset()
        return self.rows_of(get_object_or_404(Campaign, pk=self.kwargs["campaign_id"]))


class TargetViewSet(PartViewSet):
    """A campaign's deployments, in the order in which they change."""

    queryset = Target.objects.none()
    rows_of = staticmethod(progress.targets)
    serializer_class = TargetSerializer
    filterset_fields = ["state", "wave"]


class NoticeFilter(django_filters.FilterSet):
    team = django_filters.UUIDFilter()

    class Meta:
        model = Notice
        fields = ["state", "kind"]


class NoticeViewSet(PartViewSet):
    """The delivery record of each of a campaign's notices."""

    queryset = Notice.objects.none()
    rows_of = staticmethod(progress.notices)
    serializer_class = NoticeSerializer
    filterset_class = NoticeFilter


class UnreachedViewSet(NoticeViewSet):
    """The notices that have failed, or are being tried again."""

    rows_of = staticmethod(progress.unreached)


router = SimpleRouter(use_regex_path=False)
router.register("campaigns", CampaignViewSet)
router.register("campaigns/<uuid:campaign_id>/targets", TargetViewSet)
router.register("campaigns/<uuid:campaign_id>/notices", NoticeViewSet)
router.register("campaigns/<uuid:campaign_id>/unreached", UnreachedViewSet, basename="unreached")
urlpatterns = router.urls
