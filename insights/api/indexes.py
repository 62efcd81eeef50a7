from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from controlplane.api.serializers import StrictSerializer, valid
from controlplane.pool import QUERY, take_slot
from controlplane.times.api import DurationField
from insights.advice.rules.indexes import Index
from insights.api.choice import ChoosingViewSet, with_choice
from insights.console.exact import extended_json
from insights.indexes import services
from insights.indexes.survey import survey, survey_of
from provisioning.models import Database
from provisioning.web.api_actions import start, starts_work, validated

KEYS_HELP = "[[field, direction], ...]. A direction is 1, -1, text, 2dsphere, 2d or hashed."
AS_TYPED = "A document in Extended JSON, or text as typed in the shell."


def name_field(**options: Any) -> serializers.CharField:
    """Return a field for a name, untrimmed: a name can really begin or end with a space."""
    return serializers.CharField(trim_whitespace=False, max_length=1000, **options)


class IndexSerializer(serializers.Serializer):
    collection = serializers.CharField()
    name = serializers.CharField(source="index.name")
    keys = serializers.JSONField(source="index.keys", help_text=KEYS_HELP)
    options = serializers.SerializerMethodField(help_text="The rest of its definition, in MongoDB's names.")
    hidden = serializers.BooleanField(source="index.is_hidden")
    building = serializers.BooleanField(source="index.is_building")
    size = serializers.IntegerField(source="index.size", help_text="Bytes, on the primary.")
    uses = serializers.IntegerField(source="index.use.count", help_text="Summed over all members.")
    counted_since = serializers.DateTimeField(source="index.use.since")
    unused_since = serializers.DateTimeField(
        source="index.use.idle_since", help_text="No member has used it since then."
    )

    def get_options(self, row: dict[str, Any]) -> dict[str, Any]:
        return extended_json(row["index"].options)


class IndexListSerializer(serializers.Serializer):
    next = serializers.CharField(allow_null=True)
    results = IndexSerializer(many=True)
    uncounted = serializers.ListField(
        child=serializers.CharField(), help_text="Members whose latest uses could not be read."
    )


class IndexQuerySerializer(StrictSerializer):
    collection = name_field(required=False, help_text="Only this one.")
    after = name_field(default="", help_text="Only collections whose names come after this.")


class NewIndexSerializer(StrictSerializer):
    collection = name_field()
    keys = serializers.JSONField(help_text=f"{KEYS_HELP} Or a document, or text as typed in the shell.")
    name = serializers.CharField(required=False, allow_blank=True)
    unique = serializers.BooleanField(required=False)
    sparse = serializers.BooleanField(required=False)
    partial_filter = serializers.JSONField(required=False, allow_null=True, help_text=AS_TYPED)
    expire_after_seconds = DurationField("seconds", required=False, allow_null=True)
    weights = serializers.JSONField(required=False, allow_null=True, help_text=AS_TYPED)
    default_language = serializers.CharField(required=False, max_length=40)
    wildcard_projection = serializers.JSONField(required=False, allow_null=True, help_text=AS_TYPED)
    collation = serializers.JSONField(required=False, allow_null=True, help_text=AS_TYPED)
    dry_run = serializers.BooleanField(default=False, help_text="Say what would be built, and build nothing.")


class ExpirySerializer(serializers.Serializer):
    field = serializers.CharField()
    seconds = serializers.IntegerField()
    lifetime = serializers.CharField(help_text="The same in words.")
    cutoff = serializers.DateTimeField(help_text="Documents with an earlier date are deleted at once.")
    expired = serializers.IntegerField(allow_null=True, help_text="How many those are.")
    uncounted = serializers.CharField(allow_null=True, help_text="Why `expired` is null.")
    documents = serializers.IntegerField(allow_null=True, help_text="In the whole collection.")


class IndexPreviewSerializer(serializers.Serializer):
    collection = serializers.CharField()
    name = serializers.CharField()
    keys = serializers.JSONField(help_text=KEYS_HELP)
    expiry = ExpirySerializer(allow_null=True, help_text="Of a TTL index.")


class IndexNameSerializer(StrictSerializer):
    collection = name_field()
    name = name_field()


@with_choice
class IndexViewSet(ChoosingViewSet):
    queryset = Database.objects.live().select_related("deployment").prefetch_related("deployment__members")
    serializer_class = IndexSerializer

    @extend_schema(parameters=[IndexQuerySerializer], responses=IndexListSerializer)
    def overview(self, request: Request, **_: Any) -> Response:
        """The indexes, with their size and use, by collection."""
        database, query = self.get_object(), valid(IndexQuerySerializer, self.other_params)
        only, after = query.get("collection"), query["after"]
        take_slot(database.team_id, QUERY)
        found = survey_of(database, only) if only else survey(database, after=after)
        rows = [_row(name, index) for name, own in found.collections.items() for index in own.indexes]
        following = None
        if found.left_out:
            following = replace_query_param(request.build_absolute_uri(), "after", max(found.collections))
        page = {"next": following, "results": rows, "uncounted": found.uncounted}
        return Response(IndexListSerializer(page).data)

    @starts_work(NewIndexSerializer, or_200=IndexPreviewSerializer)
    def create(self, request: Request, **_: Any) -> Response:
        """Build an index. While it runs, the operation's `result.progress` says how far it is.

        With `dry_run`, answer 200 with what would be built, and what a TTL index would delete at once.
        """
        database, given = self.get_object(), validated(request, NewIndexSerializer)
        if given.pop("dry_run"):
            return Response(IndexPreviewSerializer(services.preview(database, **given)).data)
        return start(request, lambda by: services.build(by, database, **given))

    @extend_schema(request=IndexNameSerializer)
    def hide(self, request: Request, **_: Any) -> Response:
        """Keep queries from using an index. It is still kept up to date, so unhiding is instant."""
        return self._set_hidden(True)

    @extend_schema(request=IndexNameSerializer)
    def unhide(self, request: Request, **_: Any) -> Response:
        """Let queries use an index again."""
        return self._set_hidden(False)

    @extend_schema(request=IndexNameSerializer)
    def drop(self, request: Request, **_: Any) -> Response:
        """Drop an index for good. The answer is the index as it was."""
        database, given = self.get_object(), validated(request, IndexNameSerializer)
        index = services.drop(self.user, database, **given)
        return Response(IndexSerializer(_row(given["collection"], index)).data)

    def _set_hidden(self, hidden: bool) -> Response:
        database, given = self.get_object(), validated(self.request, IndexNameSerializer)
        index = services.set_hidden(self.user, database, **given, hidden=hidden)
        return Response(IndexSerializer(_row(given["collection"], index)).data)


def _row(collection: str, index: Index) -> dict[str, Any]:
    return {"collection": collection, "index": index}


urlpatterns = [
    path("databases/<uuid:pk>/indexes/", IndexViewSet.as_view({"get": "overview", "post": "create"})),
    *(
        path(f"databases/<uuid:pk>/indexes/{action}/", IndexViewSet.as_view({"post": action}))
        for action in ("hide", "unhide", "drop")
    ),
]
