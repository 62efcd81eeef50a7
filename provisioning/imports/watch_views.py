"""The button that ends the watch on a migration's source."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import user_of
from provisioning.imports import source_watch
from provisioning.web.frame import live_database


def end_watch(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    if request.method == "POST":
        source_watch.end(database, user_of(request))
        messages.success(request, "The source is no longer watched.")
    return redirect("provisioning:database", pk)


urlpatterns = [path("databases/<uuid:pk>/source-watch/end/", end_watch, name="end_source_watch")]
