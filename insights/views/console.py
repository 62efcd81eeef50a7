"""A database's Console page: its collections, and queries on them."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from controlplane.refusals import Refusal
from insights.console import collections, execute, export, formats
from insights.console.documents import Stored
from insights.console.printer import shell_text
from insights.console.queries import Query, query_of
from insights.console.verdicts import verdict_on
from insights.views import console_documents, console_history
from insights.views.choice import chosen_database, paths
from insights.views.console_forms import ExportForm, FindForm, PipelineForm, carried_query
from provisioning.models import Database

PAGE_SIZE = 20


@require_http_methods(["GET", "HEAD", "POST"])
def tab(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponseBase:
    """Show the Console page and run its query. A link can carry one; the form posts, since URLs are short."""
    user = user_of(request)
    database = chosen_database(request, pk, namespace, Role.VIEWER)
    given: Mapping[str, Any] = carried_query(request) or posted(request) or request.GET
    only_shows = request.method != "POST" and "recall" in request.GET
    if only_shows or "again" in request.POST:
        entry = console_history.find(request, database, request.POST.get("again") or given.get("recall", ""))
        if not entry or entry.db != database.chosen:
            messages.error(request, "That query is no longer in your history.")
            return redirect("insights:query_history", *database.url_args)
        given = entry.typed
    is_pipeline = "pipeline" in given
    form = (PipelineForm if is_pipeline else FindForm)(given)
    export_form = ExportForm(request.POST if "export" in request.POST else None)
    context = {
        "database": database,
        "tab": "console",
        "form": form,
        "export_form": export_form,
        "is_pipeline": is_pipeline,
        "may_change": access.may(user, Role.MEMBER, database.team_id),
    }
    runs = request.method == "POST" and not carried_query(request)
    asks = runs or any(given.get(name) for name in ("collection", "filter", "pipeline"))
    if not asks:
        offset = (form.is_valid() and form.cleaned_data["offset"]) or 0
        return render(request, "insights/console/collections.html", context | _collections(database, offset))
    if form.is_valid() and not only_shows and not export_form.errors:
        with refusals_in(form):
            query = query_of(**form.cleaned_data)
            if runs and not form.cleaned_data["offset"]:
                console_history.remember(request, database, query, form.cleaned_data)
            if export_form.is_bound:
                return _export(request, database, query, export_form)
            if not context["may_change"]:
                _require_reading(query)
            query.require_runnable()
            context["caution"] = query.caution(database.chosen_namespace)
            if given.get("explain") or query.explains:
                context |= _explained(request, database, query)
            elif not query.writes:
                context |= _page(request, database, query, form.cleaned_data)
            elif request.POST.get("write") != query.digest:
                context["confirms"] = query
            else:
                execute.run(user, database, query, 0, PAGE_SIZE)
                messages.success(request, f"The pipeline has written to {query.target}.")
                return redirect(
                    reverse("insights:console", args=database.url_args, query={"collection": query.target})
                )
    return render(request, "insights/console/query.html", context)


def _export(request: HttpRequest, database: Database, query: Query, form: ExportForm) -> HttpResponseBase:
    chosen = form.cleaned_data["export"]
    columns = formats.names_in(form.cleaned_data["columns"]) if chosen == formats.Format.CSV else []
    return export.download(user_of(request), database, query, export.Options(chosen, columns=columns))


def _require_reading(query: Query) -> None:
    """Refuse a viewer's writing query beside the form, where a 403 page would lose what was typed."""
    if query.writes:
        message = "$out and $merge write, and viewers only read. Ask an owner for the member role."
        raise Refusal("permission_denied", message, field=query.source)


def _collections(database: Database, offset: int) -> dict[str, Any]:
    try:
        listing = collections.listing(database, offset)
    except Refusal as refusal:
        return {"refusal": refusal}
    return {"listing": listing, "previous_offset": max(offset - collections.PAGE_SIZE, 0) if offset else None}


def _explained(request: HttpRequest, database: Database, query: Query) -> dict[str, Any]:
    plan = execute.explain(user_of(request), database, query)
    figures = [
        ("Keys examined", plan.keys_examined),
        ("Documents examined", plan.documents_examined),
        ("Returned", plan.returned),
    ]
    return {
        "query": query,
        "plan": plan,
        "verdict": verdict_on(plan),
        "figures": figures,
        "largest": max(1, *(number or 0 for _, number in figures)),
        "raw_plan": shell_text(plan.raw, pretty=True),
    }


def _page(request: HttpRequest, database: Database, query: Query, typed: dict[str, Any]) -> dict[str, Any]:
    offset = typed["offset"] or 0
    result = execute.run(user_of(request), database, query, offset, PAGE_SIZE)
    projection = query.options.get("projection", {})
    are_stored = query.pipeline is None and result.kind and result.kind.has_own_documents
    return {
        "result": result,
        "documents": [Stored(result.collection, raw) for raw in result.documents],
        "first": offset + 1,
        "last": offset + len(result.documents),
        "previous_offset": max(offset - PAGE_SIZE, 0) if offset else None,
        # A projection can put anything in _id's place.
        "may_open": are_stored
        and projection.get("_id", 1) == 1
        and not any("_id." in name for name in projection),
        "are_whole": not projection,
        # Paging, editing and deleting repeat the query that ran, whatever has been typed since.
        "carried": {name: value for name, value in typed.items() if value is not None},
        "repeated": {name: value for name, value in typed.items() if name != "offset" and value is not None},
    }


urlpatterns = [
    *paths("console/", tab, "console"),
    *paths("console/history/", console_history.page, "query_history"),
    *paths("console/insert/", console_documents.insert, "insert_document"),
    *paths("console/document/", console_documents.edit, "document"),
    *paths("console/document/delete/", console_documents.delete, "delete_document"),
]
