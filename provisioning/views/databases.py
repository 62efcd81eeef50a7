from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controlplane.accounts import access
from controlplane.accounts.views.conventions import user_of
from provisioning.models import Database


def database_list(request: HttpRequest) -> HttpResponse:
    return render(request, "base.html")


def overview(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = access.fetch(user_of(request), Database.objects.live(), pk)
    return render(request, "provisioning/database_frame.html", {"database": database, "tab": "overview"})
