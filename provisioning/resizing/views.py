"""The Admin page's change of plan."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.cache import never_cache

from controlplane.accounts.models import Role
from controlplane.refusals import Refusal
from provisioning.resizing import services
from provisioning.web.admin_tab import admin_page
from provisioning.web.frame import live_database
from provisioning.web.page_actions import start


@never_cache
def change_plan(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    if request.method != "POST":
        return redirect("provisioning:admin", pk)
    try:
        return start(request, lambda by: services.change_plan(by, database, request.POST.get("plan", "")))
    except Refusal as refusal:
        return admin_page(request, database, refused={"change_plan": refusal})


urlpatterns = [
    path("databases/<uuid:pk>/admin/change-plan/", change_plan, name="change_plan"),
]
