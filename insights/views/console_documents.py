"""The console's editor."""

from typing import Any
from uuid import UUID

from bson import ObjectId
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from controlplane.refusals import Refusal
from insights.console import documents
from insights.console.documents import Stored
from insights.views.console_forms import AddressForm, EditForm, NewDocumentForm
from provisioning.models import Database
from provisioning.views.admin import live_database


@require_http_methods(["GET", "HEAD", "POST"])
def insert(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    # With its _id in the form, a second click cannot insert a second document.
    blank = {
        "collection": request.GET.get("collection"),
        "document": f'{{\n  _id: ObjectId("{ObjectId()}"),\n  \n}}',
    }
    form = NewDocumentForm(posted(request), initial=blank)
    if form.is_valid():
        with refusals_in(form):
            typed = form.cleaned_data
            stored = documents.insert(user_of(request), database, typed["collection"], typed["document"])
            messages.success(request, "The document has been inserted.")
            return _show(pk, stored)
    return _editor(request, database, {"form": form, "collection": form["collection"].value()})


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    address = _address(request)
    if request.method == "POST":
        return _save(request, database, address)
    with refusals_as_messages(request):
        stored = documents.fetch(database, address["collection"], address["id"])
        form = EditForm(initial=address | {"version": stored.version, "document": stored.text})
        return _editor(request, database, {"form": form, "fixed": stored.why_not_editable} | address)
    return _back(pk, collection=address["collection"])


@require_POST
def delete(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    address = _address(request)
    with refusals_as_messages(request):
        documents.delete(user_of(request), database, address["collection"], address["id"], address["version"])
        messages.success(request, "The document has been deleted.")
    return _back(pk, collection=address["collection"])


def _save(request: HttpRequest, database: Database, address: dict[str, str]) -> HttpResponse:
    form = EditForm(request.POST.copy())
    context: dict[str, Any] = {"form": form} | address
    if form.is_valid():
        place = (database, address["collection"], address["id"])
        with refusals_in(form):
            try:
                stored = documents.replace(
                    user_of(request), *place, form.cleaned_data["document"], address["version"]
                )
            except Refusal as refusal:
                if refusal.code == "document_changed":
                    # Once the other change has been shown, saving again is a decision.
                    context["newer"] = newer = documents.fetch(*place)
                    form.data["version"] = newer.version  # type: ignore[index]
                raise
            messages.success(request, "The document has been saved.")
            return _show(database.pk, stored)
    return _editor(request, database, context)


def _address(request: HttpRequest) -> dict[str, str]:
    form = AddressForm(posted(request) or request.GET)
    if not form.is_valid():
        raise Http404
    return form.cleaned_data


def _editor(request: HttpRequest, database: Database, context: dict[str, Any]) -> HttpResponse:
    return render(request, "insights/console/editor.html", {"database": database, "tab": "console"} | context)


def _show(pk: UUID, stored: Stored) -> HttpResponse:
    # An _id can be longer than an address may be.
    narrowed = {"filter": f"{{_id: {stored.id}}}"} if len(stored.id or "") < 300 else {}
    return _back(pk, collection=stored.collection, **narrowed)


def _back(pk: UUID, **query: str) -> HttpResponse:
    return redirect(reverse("insights:console", args=[pk], query=query))
