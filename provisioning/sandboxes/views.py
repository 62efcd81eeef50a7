"""Operators' pages of shared deployments: the list, what one holds, and its recovery."""

from typing import Any
from uuid import UUID

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from controlplane.accounts import access
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from controlplane.paging import PAGE_SIZE
from provisioning.models import Database
from provisioning.runtime import shared
from provisioning.sandboxes import recovery
from provisioning.web.frame import FRAMED
from provisioning.web.live import render_live
from provisioning.web.page_actions import start


class RecoverForm(forms.Form):
    backup = forms.UUIDField(widget=forms.Select, required=False)

    def __init__(self, data: Any, lost: Database) -> None:
        super().__init__(data)
        sound = [(backup.pk, f"{backup} ({backup.version})") for backup in lost.backups.sound()]
        self.fields["backup"].widget.choices = sound or [("", "No backup: the sandboxes come back empty")]


@never_cache
@require_safe
def shared_list(request: HttpRequest) -> HttpResponse:
    access.require_operator(user_of(request))
    rows = shared.own_databases(FRAMED).order_by("-created_at")
    page = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    return render_live(request, "provisioning/sandboxes/shared_list.html", {"page": page})


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = get_object_or_404(access.visible_to(user_of(request), shared.own_databases(FRAMED)), pk=pk)
    access.require_operator(user_of(request))
    form = RecoverForm(posted(request), database)
    if form.is_valid():
        with refusals_in(form):
            return start(request, lambda by: recovery.recover(by, database, **form.cleaned_data))
    held = FRAMED.sandboxes().filter(deployment=database.deployment_id).order_by("-stored_bytes", "pk")
    context = {
        "database": database,
        "tab": "sandboxes",
        "page": Paginator(held, PAGE_SIZE).get_page(request.GET.get("page")),
        "form": form,
    }
    return render_live(request, "provisioning/sandboxes/tab.html", context)


urlpatterns = [
    path("shared-deployments/", shared_list, name="shared_deployments"),
    path("databases/<uuid:pk>/sandboxes/", tab, name="sandboxes"),
]
