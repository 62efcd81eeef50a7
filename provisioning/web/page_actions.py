"""Starts an operation from a form, only once however often the same form is submitted."""

import json
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac

from controlplane.accounts.views.conventions import user_of
from provisioning.models import Operation
from provisioning.runtime.operations import Requester

# Part of stored digests, so it never changes.
SALT = "provisioning.views.starting"


def start(request: HttpRequest, work: Callable[[Requester], Operation]) -> HttpResponse:
    return redirect("provisioning:operation", requester_of(request).once(work).pk)


def requester_of(request: HttpRequest) -> Requester:
    """Returns a form's requester. Its key covers the typed values, so an edited form is a new request."""
    fields = sorted(item for item in request.POST.items() if item[0] != "csrfmiddlewaretoken")
    digest = salted_hmac(SALT, json.dumps([request.path, fields]), algorithm="sha256").hexdigest()
    return Requester(user_of(request), f"page-{digest}" if request.POST.get("once") else "", digest)
