import json
from dataclasses import fields
from typing import Any

from django.http import StreamingHttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from controlplane.accounts.models import Role
from controlplane.api.serializers import StrictSerializer, valid
from controlplane.text import bare
from insights.api.choice import ChoosingViewSet, with_choice
from insights.console import collections, documents, exact, execute, export, formats, history
from insights.console.documents import Stored
from insights.console.formats import Format
from insights.console.plans import PlanStage, QueryPlan
from insights.console.queries import MAX_COUNT, Query, query_of
from insights.console.verdicts import Tone, verdict_on
from provisioning.models import Database


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "object"}, {"type": "array", "items": {}}]})
class TypedField(serializers.Field):
    """Text as typed into the shell. JSON in its place is read as Extended JSON."""

    def to_internal_value(self, data: Any) -> str:
        try:
            return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        except RecursionError:
            raise serializers.ValidationError("This is nested too deeply.") from None


def _number(min_value: int = 0, max_value: int = MAX_COUNT, **options: Any) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=min_value, max_value=max_value, **options)


class TypedQuerySerializer(StrictSerializer):
    collection = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, max_length=255
    )
    filter = TypedField(required=False, help_text="As typed into the shell, or a whole `db.c.find(...)`.")
    projection = TypedField(required=False)
    sort = TypedField(required=False)
    skip = _number(required=False)
    limit = _number(required=False, help_text="Of the whole query, over all its pages.")
    pipeline = TypedField(required=False, help_text="In place of the five fields above.")
    history = serializers.BooleanField(default=True, help_text="False keeps it out of your query history.")


class QuerySerializer(TypedQuerySerializer):
    offset = _number(default=0, help_text="The `next_offset` of the page before.")
    page_size = _number(default=100, min_value=1, max_value=execute.MAX_PAGE_SIZE)
    explain = serializers.BooleanField(default=False, help_text="Adds `plan`. Nothing is written.")
    canonical = serializers.BooleanField(
        default=False, help_text="Extended JSON that names every number's type."
    )


class ColumnsField(serializers.ListField):
    """A list of names, or text in which commas separate them."""

    child = serializers.CharField(trim_whitespace=False)

    def to_internal_value(self, data: Any) -> list[str]:
        return super().to_internal_value(formats.names_in(data) if isinstance(data, str) else data)


class FormatField(serializers.ChoiceField):
    def to_internal_value(self, data: Any) -> Format:
        try:
            return Format(bare(str(data)).lower())
        except ValueError:
            raise serializers.ValidationError("A format is json, jsonl or csv.", "invalid_choice") from None


class ExportSerializer(TypedQuerySerializer):
    format = FormatField([format.value for format in Format], default=Format.JSON)
    canonical = serializers.BooleanField(default=False, help_text="JSON that names every number's type.")
    columns = ColumnsField(default=list, help_text="Of a CSV, such as `address.city`. By default all fields.")
    for_spreadsheets = serializers.BooleanField(
        default=True, help_text="False leaves out a CSV's byte order mark, and the apostrophes before text."
    )


class PlanStepSerializer(serializers.Serializer):
    stage = serializers.CharField(help_text="MongoDB's name for it.")
    title = serializers.CharField()
    detail = serializers.CharField()
    index = serializers.CharField(allow_null=True)
    keys_examined = serializers.IntegerField(source="keys", allow_null=True)
    documents_examined = serializers.IntegerField(source="documents", allow_null=True)
    returned = serializers.IntegerField(allow_null=True)
    used_disk = serializers.BooleanField()
    branches = serializers.SerializerMethodField(help_text="Further lists of steps that lead into this one.")

    def get_branches(self, step: PlanStage) -> list[list[dict[str, Any]]]:
        return [list(PlanStepSerializer(branch, many=True).data) for branch in step.branches]


class VerdictSerializer(serializers.Serializer):
    code = serializers.CharField()
    tone = serializers.CharField(help_text=f"One of {', '.join(Tone)}.")
    sentence = serializers.CharField()
    index_on = serializers.CharField(
        allow_null=True, help_text="The collection on which an index would help."
    )


class QueryPlanSerializer(serializers.Serializer):
    verdict = serializers.SerializerMethodField()
    indexes = serializers.ListField(child=serializers.CharField())
    keys_examined = serializers.IntegerField(allow_null=True, help_text="Null if it did not finish in time.")
    documents_examined = serializers.IntegerField(allow_null=True)
    returned = serializers.IntegerField(allow_null=True)
    milliseconds = serializers.IntegerField(allow_null=True)
    sorts_in_memory = serializers.BooleanField()
    steps = PlanStepSerializer(many=True, help_text="In the order that documents pass them.")
    raw = serializers.SerializerMethodField(help_text="The raw output of explain.")

    @extend_schema_field(VerdictSerializer)
    def get_verdict(self, plan: QueryPlan) -> Any:
        return VerdictSerializer(verdict_on(plan)).data

    def get_raw(self, plan: QueryPlan) -> dict[str, Any]:
        return exact.extended_json(plan.raw)


class QueryResultSerializer(serializers.Serializer):
    collection = serializers.CharField(help_text="A pasted command's collection goes before the field.")
    collection_exists = serializers.BooleanField(
        allow_null=True, help_text="Null if no documents were fetched."
    )
    documents = serializers.ListField(child=serializers.DictField(), help_text="Extended JSON.")
    next_offset = serializers.IntegerField(allow_null=True)
    written_to = serializers.CharField(allow_null=True, help_text="The target of `$out` or `$merge`.")
    plan = QueryPlanSerializer(allow_null=True)
    warning = serializers.CharField(allow_null=True, help_text="Why the query may not mean what it seems to.")


class CollectionsQuerySerializer(StrictSerializer):
    offset = _number(default=0)


class CollectionSerializer(serializers.Serializer):
    name = serializers.CharField()
    kind = serializers.CharField(help_text=f"One of {', '.join(collections.Kind)}.")
    view_on = serializers.CharField(allow_null=True)
    capped_bytes = serializers.IntegerField(allow_null=True)
    documents = serializers.IntegerField(allow_null=True)
    data_bytes = serializers.IntegerField(allow_null=True)
    storage_bytes = serializers.IntegerField(allow_null=True)
    indexes = serializers.IntegerField(allow_null=True)
    index_bytes = serializers.IntegerField(allow_null=True)


class CollectionPageSerializer(serializers.Serializer):
    next = serializers.URLField(allow_null=True)
    results = CollectionSerializer(many=True)


class InCollectionSerializer(StrictSerializer):
    collection = serializers.CharField(trim_whitespace=False, max_length=255)


class DocumentAddressSerializer(InCollectionSerializer):
    id = TypedField(help_text='The `_id` as typed into the shell: `5`, `"text"`, `ObjectId("...")`.')


class NewDocumentSerializer(InCollectionSerializer):
    document = TypedField()


class EditedDocumentSerializer(DocumentAddressSerializer, NewDocumentSerializer):
    version = serializers.CharField(
        help_text="As read. If the document has changed since, the answer is 409."
    )


class DeletedDocumentSerializer(DocumentAddressSerializer):
    version = serializers.CharField(default="", help_text="If given, a document that has changed is kept.")


class DocumentSerializer(serializers.Serializer):
    collection = serializers.CharField()
    id = serializers.CharField()
    version = serializers.CharField()
    text = serializers.CharField(help_text="In the shell's notation, which keeps every type: edit this.")
    document = serializers.SerializerMethodField(help_text="Canonical Extended JSON.")

    def get_document(self, stored: Stored) -> dict[str, Any]:
        return exact.extended_json(stored.value, canonical=True)


class SavedDocumentSerializer(DocumentSerializer):
    warning = serializers.SerializerMethodField(help_text="Names the numbers whose type the edit changed.")

    def get_warning(self, _: Stored) -> str | None:
        return self.context["warning"]


@with_choice
class ConsoleViewSet(ChoosingViewSet):
    queryset = Database.objects.live().select_related("deployment")
    serializer_class = DocumentSerializer
    roles = {"query": Role.VIEWER, "export": Role.VIEWER}

    @extend_schema(parameters=[CollectionsQuerySerializer], responses=CollectionPageSerializer)
    def collections(self, request: Request, **_: Any) -> Response:
        """The collections by name, with their kinds, counts and sizes."""
        found = collections.listing(self.get_object(), **valid(CollectionsQuerySerializer, self.other_params))
        later = found.next_offset and replace_query_param(
            request.build_absolute_uri(), "offset", found.next_offset
        )
        return Response(CollectionPageSerializer({"next": later, "results": found.page}).data)

    @extend_schema(request=QuerySerializer, responses=QueryResultSerializer)
    def query(self, request: Request, **_: Any) -> Response:
        """Runs a find or a pipeline. `$out` and `$merge` take a member."""
        database, given = self.get_object(), valid(QuerySerializer, request.data)
        query = self._remembered(database, given)
        plan = execute.explain(self.user, database, query) if given["explain"] or query.explains else None
        fetches = not plan or not (query.writes or plan.milliseconds is None)
        result = execute.Result(query.collection, None)
        if fetches:
            result = execute.run(self.user, database, query, given["offset"], given["page_size"])
        answer = {
            "collection": result.collection,
            "collection_exists": bool(result.kind) if fetches else None,
            "documents": [
                exact.extended_json(exact.decode(raw), given["canonical"]) for raw in result.documents
            ],
            "next_offset": result.next_offset,
            "written_to": result.written_to,
            "plan": plan,
            "warning": query.caution(database.chosen_namespace),
        }
        return Response(QueryResultSerializer(answer).data)

    @extend_schema(
        request=ExportSerializer,
        responses={(200, format.content_type.partition(";")[0]): bytes for format in Format}
        | {(200, "application/json"): {"type": "array", "items": {"type": "object"}}},
    )
    def export(self, request: Request, **_: Any) -> StreamingHttpResponse:
        """Streams the whole result of a find or a pipeline. A failure midway breaks the transfer."""
        database, given = self.get_object(), valid(ExportSerializer, request.data)
        options = export.Options(**{field.name: given[field.name] for field in fields(export.Options)})
        return export.download(self.user, database, self._remembered(database, given), options)

    def _remembered(self, database: Database, given: dict[str, Any]) -> Query:
        query = query_of(**given)
        if given["history"] and not given.get("offset"):
            history.remember(self.user, database, query, given)
        return query

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # A client that asks for an export's own type would be refused, as errors are JSON.
        return super().perform_content_negotiation(request, force or self.action == "export")

    @extend_schema(parameters=[DocumentAddressSerializer])
    def retrieve(self, request: Request, **_: Any) -> Response:
        """One document, with the `version` that an edit has to name."""
        database, given = self.get_object(), valid(DocumentAddressSerializer, self.other_params)
        return Response(DocumentSerializer(documents.fetch(database, given["collection"], given["id"])).data)

    @extend_schema(request=NewDocumentSerializer, responses={201: DocumentSerializer})
    def create(self, request: Request, **_: Any) -> Response:
        """Inserts a document. With an `_id` in it, a repeated request is a 409 and not a second document."""
        database, given = self.get_object(), valid(NewDocumentSerializer, request.data)
        stored = documents.insert(self.user, database, given["collection"], given["document"])
        return Response(DocumentSerializer(stored).data, 201)

    @extend_schema(request=EditedDocumentSerializer, responses=SavedDocumentSerializer)
    def update(self, request: Request, **_: Any) -> Response:
        """Replaces a document, unless someone has changed it since it was read."""
        database, given = self.get_object(), valid(EditedDocumentSerializer, request.data)
        edit = [given[name] for name in ("collection", "id", "document", "version")]
        context = {"warning": documents.type_changes(database, *edit)}
        saved = documents.replace(self.user, database, *edit)
        return Response(SavedDocumentSerializer(saved, context=context).data)

    @extend_schema(parameters=[DeletedDocumentSerializer], responses={204: None})
    def destroy(self, request: Request, **_: Any) -> Response:
        """Deletes a document."""
        database, given = self.get_object(), valid(DeletedDocumentSerializer, self.other_params)
        # A `version` in the body would be ignored, and so protect nothing.
        valid(StrictSerializer, request.data)
        documents.delete(self.user, database, given["collection"], given["id"], given["version"])
        return Response(status=204)


_DOCUMENT = {"get": "retrieve", "post": "create", "put": "update", "delete": "destroy"}
urlpatterns = [
    path(
        "databases/<uuid:pk>/collections/", ConsoleViewSet.as_view({"get": "collections"}), name="collections"
    ),
    path("databases/<uuid:pk>/query/", ConsoleViewSet.as_view({"post": "query"}), name="query"),
    path("databases/<uuid:pk>/export/", ConsoleViewSet.as_view({"post": "export"}), name="export"),
    path("databases/<uuid:pk>/document/", ConsoleViewSet.as_view(_DOCUMENT), name="document"),  # type: ignore[arg-type]
]
