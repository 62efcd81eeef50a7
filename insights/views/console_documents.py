"""The console's editor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from bson import ObjectId
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import refusals_as_messages, refusals_in, user_of
from controlplane.refusals import Refusal
from insights.console import documents
from insights.views.choice import chosen_database
from insights.views.console_forms import AddressForm, EditForm, NewDocumentForm, carried_query
from provisioning.models import Database


@require_http_methods(["GET", "HEAD", "POST"])
def insert(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponse:
    database = chosen_database(request, pk, namespace, Role.MEMBER)
    collection = request.GET.get("collection", "")
    # With its _id in the form, a second click cannot insert a second document.
    blank = {"collection": collection, "document": f'{{\n  _id: ObjectId("{ObjectId()}"),\n  \n}}'}
    form = NewDocumentForm(request.POST if "document" in request.POST else None, initial=blank)
    if form.is_valid():
        with refusals_in(form):
            typed = form.cleaned_data
            stored = documents.insert(user_of(request), database, typed["collection"], typed["document"])
            messages.success(request, "The document has been inserted.")
            if any(carried_query(request).get(name, "").strip() for name in ("filter", "pipeline")):
                return _to_carried_query(database)
            return _to_link(database, _query_for(stored.collection, stored.id or ""))
    return _editor(request, database, {"form": form}, {"collection": collection})


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponse:
    database = chosen_database(request, pk, namespace, Role.MEMBER)
    address = _address(request)
    if "document" in request.POST:
        return _save(request, database, address)
    with refusals_as_messages(request):
        stored = documents.fetch(database, address["collection"], address["id"])
        form = EditForm(initial=address | {"version": stored.version, "document": stored.text})
        context = {"form": form, "fixed": stored.why_not_editable} | address
        return _editor(request, database, context, _query_for(address["collection"], address["id"]))
    return _back(request, database, address)


@require_POST
def delete(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponse:
    database = chosen_database(request, pk, namespace, Role.MEMBER)
    address = _address(request)
    with refusals_as_messages(request):
        documents.delete(user_of(request), database, address["collection"], address["id"], address["version"])
        messages.success(request, "The document has been deleted.")
    return _back(request, database, address)


def _save(request: HttpRequest, database: Database, address: dict[str, str]) -> HttpResponse:
    form = EditForm(request.POST.copy())
    context: dict[str, Any] = {"form": form} | address
    if form.is_valid():
        with refusals_in(form):
            change = (address["collection"], address["id"], form.cleaned_data["document"], address["version"])
            retyped = documents.type_changes(database, *change)
            if retyped and retyped != request.POST.get("retyped"):
                context["retyped"] = retyped
            else:
                with _showing_newer(database, form, context):
                    documents.replace(user_of(request), database, *change)
                messages.success(request, "The document has been saved.")
                return _back(request, database, address)
    return _editor(request, database, context, _query_for(address["collection"], address["id"]))


@contextmanager
def _showing_newer(database: Database, form: EditForm, context: dict[str, Any]) -> Iterator[None]:
    """Show someone else's change on a conflict, so that saving again overwrites it knowingly."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code == "document_changed":
            context["newer"] = newer = documents.fetch(database, context["collection"], context["id"])
            form.data["version"] = newer.version  # type: ignore[index]
        raise


def _address(request: HttpRequest) -> dict[str, str]:
    form = AddressForm(request.GET.dict() | request.POST.dict())
    if not form.is_valid():
        raise Http404
    return form.cleaned_data


def _editor(
    request: HttpRequest, database: Database, context: dict[str, Any], own_query: dict[str, str]
) -> HttpResponse:
    """Render the editor. Opened by a link, it returns to `own_query`."""
    frame = {"database": database, "tab": "console", "carried": carried_query(request) or own_query}
    return render(request, "insights/console/editor.html", frame | context)


def _query_for(collection: str, id_text: str) -> dict[str, str]:
    return {"collection": collection, "filter": f"{{_id: {id_text}}}"}


def _back(request: HttpRequest, database: Database, address: dict[str, str]) -> HttpResponse:
    if carried_query(request):
        return _to_carried_query(database)
    return _to_link(database, _query_for(address["collection"], address["id"]))


def _to_carried_query(database: Database) -> HttpResponse:
    """Redirect the same POST to the console, so that a reload repeats the query and not the write."""
    return redirect("insights:console", *database.url_args, preserve_request=True)


def _to_link(database: Database, query: dict[str, str]) -> HttpResponse:
    # An _id can be longer than an address may be. The list of collections offers no wrong document.
    return redirect(
        reverse("insights:console", args=database.url_args, query=query if len(query["filter"]) < 300 else {})
    )
