"""Which of a deployment's MongoDB databases a page is about. Its address says, so two tabs can differ."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest
from django.urls import URLPattern, path

from controlplane.accounts.models import Role
from controlplane.refusals import Refusal
from provisioning.models import Database
from provisioning.runtime.namespaces import choose
from provisioning.web.frame import live_database


def paths(tail: str, view: Callable[..., Any], name: str, **kwargs: Any) -> list[URLPattern]:
    heads = ("databases/<uuid:pk>/", "databases/<uuid:pk>/in/<namespace>/")
    return [path(head + tail, view, kwargs, name=name) for head in heads]


def chosen_database(request: HttpRequest, pk: UUID, namespace: str, role: Role) -> Database:
    database = live_database(request, pk, role)
    try:
        return choose(database, namespace)
    except Refusal:
        raise Http404 from None
