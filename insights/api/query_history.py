from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import Http404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.models import Role
from controlplane.accounts.viewsets import TeamViewSet
from controlplane.api.serializers import require_no_fields
from insights.console import history
from insights.console.models import PastQuery
from provisioning.models import Database


class PastQuerySerializer(serializers.Serializer):
    id = serializers.UUIDField()
    db = serializers.CharField(help_text="The `?db=` that it ran with. Empty for the database's `namespace`.")
    query = serializers.DictField(
        source="typed", help_text="Post it to `query/` or `export/` to run it again."
    )
    ran_at = serializers.DateTimeField()


class QueryHistoryViewSet(TeamViewSet):
    queryset = Database.objects.live()
    serializer_class = PastQuerySerializer
    ordering = ("-ran_at",)
    roles = {"clear": Role.VIEWER, "destroy": Role.VIEWER}

    def list(self, request: Request, **_: Any) -> Response:
        """Your own latest queries on this database, newest first."""
        response = self.get_paginated_response(
            PastQuerySerializer(self.paginate_queryset(self._own()), many=True).data
        )
        response["Cache-Control"] = "no-store"
        return response

    @extend_schema(operation_id="databases_query_history_clear", responses={204: None})
    def clear(self, request: Request, **_: Any) -> Response:
        """Clears your own history of this database."""
        own = self._own()
        require_no_fields(request)
        own.delete()
        return Response(status=204)

    def destroy(self, request: Request, entry: UUID, **_: Any) -> Response:
        """Removes one query from your history."""
        own = self._own()
        require_no_fields(request)
        if not own.filter(pk=entry).delete()[0]:
            raise Http404
        return Response(status=204)

    def _own(self) -> QuerySet[PastQuery]:
        return history.queries_of(self.user, self.get_object())


urlpatterns = [
    path(
        "databases/<uuid:pk>/query-history/", QueryHistoryViewSet.as_view({"get": "list", "delete": "clear"})
    ),
    path(
        "databases/<uuid:pk>/query-history/<uuid:entry>/", QueryHistoryViewSet.as_view({"delete": "destroy"})
    ),
]
