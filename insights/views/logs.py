"""A database's Logs page."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import refusals_in
from controlplane.refusals import Refusal
from controlplane.times.forms import MomentField
from insights.logs import services
from insights.logs.filters import Filter
from insights.logs.lines import Entry
from insights.logs.pages import LogRange
from provisioning.models import Database, Member
from provisioning.web.frame import live_database

COMPONENTS = ("ACCESS", "COMMAND", "CONTROL", "ELECTION", "INDEX", "NETWORK", "REPL", "STORAGE", "WRITE")
SEVERITIES = {"": "Any", "info": "Info or worse", "warning": "Warning or worse", "error": "Error or worse"}


def _text(placeholder: str, **attributes: str) -> forms.CharField:
    return forms.CharField(required=False, widget=forms.TextInput({"placeholder": placeholder, **attributes}))


class FilterForm(forms.Form):
    search = _text("COLLSCAN orders")
    severity = forms.CharField(required=False, widget=forms.Select(choices=list(SEVERITIES.items())))
    component = _text("Any", list="components", autocomplete="off")
    since = MomentField("15m or 06:30", required=False)
    until = MomentField("Now", required=False)


@require_safe
@never_cache
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    database, form = live_database(request, pk, Role.VIEWER), FilterForm(request.GET)
    context = {"database": database, "tab": "logs", "form": form, "components": COMPONENTS}
    if form.is_valid():
        with refusals_in(form):
            context["members"] = members = services.members_of(database)
            context["member"] = member = services.choose_member(members, request.GET.get("member", ""))
            before = services.position(request.GET.get("before", ""), "before")
            context |= _lines(request, database, member, LogRange(before=before))
            context["is_live"] = not (before or form.cleaned_data["until"])
    return render(request, "insights/logs.html", context)


@require_safe
@never_cache
def newer(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Render the new lines for a live page, with the element that polls again."""
    database, after = live_database(request, pk, Role.VIEWER), request.GET.get("after", "")
    try:
        stretch = LogRange(after=services.position(after, "after"))
        context = _lines(request, database, _member(request, database), stretch)
    except Refusal as refusal:
        context = {"trouble": refusal, "end": after}
    member = request.GET.get("member", "")
    return render(request, "insights/log_news.html", context | {"database": database, "number": member})


@require_safe
def download(request: HttpRequest, pk: UUID) -> HttpResponseBase:
    database = live_database(request, pk, Role.VIEWER)
    try:
        return services.download(database, _member(request, database), _filter(request))
    except Refusal as refusal:
        messages.error(request, f"Nothing was downloaded. {refusal}")
        return redirect(reverse("insights:logs", args=[pk], query=request.GET))


def _member(request: HttpRequest, database: Database) -> Member:
    return services.choose_member(services.members_of(database), request.GET.get("member", ""))


def _filter(request: HttpRequest) -> Filter:
    form = FilterForm(request.GET)
    for field, errors in form.errors.items():
        raise Refusal("invalid_filter", str(errors[0]), field=field)
    return Filter.typed(**form.cleaned_data)


def _lines(request: HttpRequest, database: Database, member: Member, stretch: LogRange) -> dict[str, Any]:
    page = services.read_log(database, member, stretch, _filter(request))
    return {"entries": [Entry.of(*line) for line in page.lines], "rest": page.rest, "end": page.end}


urlpatterns = [
    path("databases/<uuid:pk>/logs/", tab, name="logs"),
    path("databases/<uuid:pk>/logs/newer/", newer, name="newer_log_lines"),
    path("databases/<uuid:pk>/logs/download/", download, name="download_log"),
]
