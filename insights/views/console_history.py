"""The console's History page."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import SHARED_LOGIN, user_of
from controlplane.paging import page_of
from insights.console import history
from insights.console.models import PastQuery
from insights.console.queries import Query
from insights.views.choice import chosen_database
from provisioning.models import Database

PAGE_SIZE = 25


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponse:
    database = chosen_database(request, pk, namespace, Role.VIEWER)
    entries = history.queries_of(user_of(request), database)
    if request.method != "POST":
        shown = page_of(request, entries, PAGE_SIZE)
        context = {"database": database, "tab": "console", "page": shown, "most": history.MAX_QUERIES}
        return render(request, "insights/console/history.html", context)
    if "clear" in request.POST:
        entries.delete()
        messages.success(request, "Your history of this database has been cleared.")
    elif entry := find(request, database, request.POST.get("remove", "")):
        entry.delete()
    return redirect(request.get_full_path())


def find(request: HttpRequest, database: Database, typed_id: str) -> PastQuery | None:
    try:
        entry_id = forms.UUIDField().clean(typed_id)
    except ValidationError:
        return None
    return history.queries_of(user_of(request), database).filter(pk=entry_id).first()


def remember(request: HttpRequest, database: Database, query: Query, typed: dict[str, Any]) -> None:
    if not request.session.get(SHARED_LOGIN):
        history.remember(user_of(request), database, query, typed)
