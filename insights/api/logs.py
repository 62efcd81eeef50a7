from typing import Any
from urllib.parse import urlencode

from django.http import StreamingHttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import StrictSerializer, valid
from controlplane.times import moments
from controlplane.times.api import MomentField
from insights.logs import services
from insights.logs.filters import Filter
from insights.logs.lines import SEVERITIES, Entry
from insights.logs.pages import DEFAULT_LINES, MAX_LINES, LogRange
from provisioning.models import Database


def _optional(help_text: str) -> serializers.CharField:
    return serializers.CharField(default="", allow_blank=True, help_text=help_text)


class LogFilterSerializer(StrictSerializer):
    member = _optional("Its number or address. By default the primary.")
    severity = _optional(f"This severity and every higher one: {', '.join(SEVERITIES)}.")
    component = _optional("Such as COMMAND or NETWORK.")
    since = MomentField(
        default="", allow_blank=True, help_text=f"Such as {moments.FORMS}. In UTC if it names no zone."
    )
    until = MomentField(default="", allow_blank=True, help_text="As `since`.")
    search = _optional("Words that a line has to hold, in any case and order.")


class LogQuerySerializer(LogFilterSerializer):
    before = _optional("A position.")
    after = _optional("A position. With it, the oldest line comes first.")
    page_size = serializers.IntegerField(default=DEFAULT_LINES, min_value=1, max_value=MAX_LINES)


class LogEntrySerializer(serializers.Serializer):
    at = serializers.DateTimeField(allow_null=True, help_text="Null if the line is damaged.")
    severity = serializers.CharField()
    component = serializers.CharField()
    id = serializers.IntegerField(allow_null=True, help_text="MongoDB's number for this kind of line.")
    thread = serializers.CharField(source="context")
    message = serializers.CharField()
    details = serializers.JSONField(allow_null=True)


class LogSerializer(serializers.Serializer):
    member = serializers.CharField()
    next = serializers.URLField(allow_null=True, help_text="A search can pause on a page that is not full.")
    newer = serializers.URLField(help_text="Poll it for the lines that are written from now on.")
    results = LogEntrySerializer(many=True)


class LogViewSet(TeamViewSet):
    queryset = Database.objects.live().select_related("deployment")

    @extend_schema(parameters=[LogQuerySerializer], responses=LogSerializer)
    def lines(self, request: Request, **_: Any) -> Response:
        """One member's log, the newest line first. A sandbox gets only its own lines."""
        database, given = self.get_object(), valid(LogQuerySerializer, request.query_params)
        member = services.choose_member(services.members_of(database), given.pop("member"))
        after, before = (services.position(given.pop(name), name) for name in ("after", "before"))
        stretch = LogRange(after, before, bool(after), given.pop("page_size"))
        page = services.read_log(database, member, stretch, Filter.typed(**given))
        onwards = {"after": page.rest} if after else {"before": page.rest}
        # Following goes on from where this page stopped, so that no line is missed.
        unread = (page.rest or before or page.end) if after else page.end
        shown = {
            "member": member.address,
            "next": self._link(member=str(member.number), **onwards) if page.rest else None,
            "newer": self._link(member=str(member.number), after=unread, before=""),
            "results": [Entry.of(*line) for line in page.lines],
        }
        return Response(LogSerializer(shown).data)

    @extend_schema(parameters=[LogFilterSerializer], responses={(200, "text/plain"): str})
    def download(self, request: Request, **_: Any) -> StreamingHttpResponse:
        """All lines that match, the oldest first, as MongoDB writes them: one JSON object on each."""
        database, given = self.get_object(), valid(LogFilterSerializer, request.query_params)
        member = services.choose_member(services.members_of(database), given.pop("member"))
        return services.download(database, member, Filter.typed(**given))

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # A client that asks for the download's own type would be refused, as errors are JSON.
        return super().perform_content_negotiation(request, force=True)

    def _link(self, **changes: str) -> str:
        query = {name: value for name, value in (self.request.query_params.dict() | changes).items() if value}
        return self.request.build_absolute_uri(f"?{urlencode(query)}")


urlpatterns = [
    path("databases/<uuid:pk>/logs/", LogViewSet.as_view({"get": "lines"}), name="logs"),
    path("databases/<uuid:pk>/logs/download/", LogViewSet.as_view({"get": "download"}), name="download-log"),
]
