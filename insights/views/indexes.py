"""A database's Indexes page, and the page that builds an index."""

from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from controlplane.pool import QUERY, take_slot
from controlplane.refusals import Refusal
from insights.advice.report import advise
from insights.as_customer import as_customer
from insights.indexes import services
from insights.indexes.counters import collections_in
from insights.indexes.params import BuildParams
from insights.mongo_errors import mongo_refusals
from insights.profiler.services import profiler_of
from insights.views.choice import chosen_database, paths
from insights.views.index_forms import IndexForm
from provisioning.models import Database, OperationState
from provisioning.web.live import render_live
from provisioning.web.page_actions import start

COLLECTIONS_PER_PAGE = 20
# Each look asks every member.
IDLE_POLL_SECONDS = 30
FAILURES_SHOWN = timedelta(minutes=15)


def common_context(request: HttpRequest, database: Database, tab: str) -> dict[str, Any]:
    """Return the context that both index tabs share.

    Call it before reading the advice: polling slows down with the last build, so the advice must be as new.
    """
    failed = Q(state=OperationState.FAILED, finished_at__gte=timezone.now() - FAILURES_SHOWN)
    builds = list(services.builds(database).filter(Q(finished_at=None) | failed))
    builds = [build for build in builds if BuildParams.of(build).db == database.chosen]
    return {
        "database": database,
        "tab": tab,
        "may_change": access.may(user_of(request), Role.MEMBER, database.team_id),
        "profiler": profiler_of(database),
        "builds": builds,
        "building": [build for build in builds if not build.is_finished],
    }


def back(request: HttpRequest, database: Database) -> HttpResponse:
    """Redirect to the tab that the form was on."""
    if (name := request.POST.get("tab")) == "admin":
        return redirect("provisioning:admin", database.pk)
    return redirect("insights:slow_operations" if name == "slow" else "insights:indexes", *database.url_args)


@require_safe
def tab(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponse:
    database = chosen_database(request, pk, namespace, Role.VIEWER)
    context = common_context(request, database, "indexes")
    typed = request.GET.get("collection", "")
    context["chosen"] = typed if typed.strip() else ""
    try:
        advice = context["advice"] = advise(database, collection=context["chosen"])
    except Refusal as refusal:
        context["refusal"] = refusal
    else:
        pages = Paginator(list(advice.survey.collections.values()), COLLECTIONS_PER_PAGE)
        context["page"] = pages.get_page(request.GET.get("page"))
    seconds = 2 if context["building"] else IDLE_POLL_SECONDS
    return render_live(request, "insights/indexes/tab.html", context, seconds=seconds)


@require_http_methods(["GET", "HEAD", "POST"])
def new(request: HttpRequest, pk: UUID, namespace: str = "") -> HttpResponse:
    database = chosen_database(request, pk, namespace, Role.MEMBER)
    form = IndexForm(posted(request), initial={"collection": request.GET.get("collection", "")})
    context = {"database": database, "tab": "indexes", "form": form}
    step = request.POST.get("step")
    if form.is_valid() and step != "edit":
        with refusals_in(form):
            if form.cleaned_data["expire_after_seconds"] is not None and step != "confirm":
                context["preview"] = services.preview(database, **form.cleaned_data)
                return render(request, "insights/indexes/confirm_expiry.html", context)
            start(request, lambda by: services.build(by, database, **form.cleaned_data))
            return back(request, database)
    with suppress(Refusal):
        take_slot(database.team_id, QUERY)
        with mongo_refusals(), as_customer(database) as db:
            context["collections"] = list(collections_in(db))
    return render(request, "insights/indexes/new.html", context)


def change(request: HttpRequest, pk: UUID, action: str, namespace: str = "") -> HttpResponse:
    user, database = user_of(request), chosen_database(request, pk, namespace, Role.MEMBER)
    collection, name = request.POST.get("collection", ""), request.POST.get("name", "")
    if request.method == "POST":
        with refusals_as_messages(request):
            if action == "drop":
                services.drop(user, database, collection, name)
            else:
                services.set_hidden(user, database, collection, name, action == "hide")
            outcome = {
                "drop": "is dropped",
                "hide": "is hidden. Unhiding it is instant",
                "unhide": "is in use",
            }
            messages.success(request, f"The index {name} on {collection} {outcome[action]}.")
    return back(request, database)


urlpatterns = [
    *paths("indexes/", tab, "indexes"),
    *paths("indexes/new/", new, "new_index"),
    *paths("indexes/hide/", change, "hide_index", action="hide"),
    *paths("indexes/unhide/", change, "unhide_index", action="unhide"),
    *paths("indexes/drop/", change, "drop_index", action="drop"),
]
