"""The Admin page's Pause and Resume buttons."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.cache import never_cache

from controlplane.accounts.models import Role
from controlplane.refusals import Refusal
from provisioning.models import Database, Operation
from provisioning.pausing import services
from provisioning.runtime.operations import Requester
from provisioning.web.admin_tab import admin_page
from provisioning.web.frame import live_database
from provisioning.web.page_actions import start


def pause(request: HttpRequest, pk: UUID) -> HttpResponse:
    backup = False if request.POST.get("decline_backup") else None
    return _act(request, pk, partial(services.pause, backup=backup))


def resume(request: HttpRequest, pk: UUID) -> HttpResponse:
    return _act(request, pk, services.resume)


@never_cache
def _act(request: HttpRequest, pk: UUID, work: Callable[[Requester, Database], Operation]) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    # A refusal leaves this address in the browser's bar, and a login leads back to it.
    if request.method != "POST":
        return redirect("provisioning:admin", pk)
    try:
        return start(request, lambda by: work(by, database))
    except Refusal as refusal:
        return admin_page(request, database, refused={"pause": refusal})


urlpatterns = [
    path("databases/<uuid:pk>/admin/pause/", pause, name="pause_database"),
    path("databases/<uuid:pk>/admin/resume/", resume, name="resume_database"),
]
