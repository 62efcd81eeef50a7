from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controlplane.accounts import access
from controlplane.accounts.views.conventions import user_of
from provisioning.models import Operation


def detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    operation = access.fetch(user_of(request), Operation.objects.all(), pk)
    return render(request, "provisioning/database_frame.html", {"database": operation.database})
