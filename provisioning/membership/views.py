"""The Members page. For each of its actions, a GET shows the checks and a POST confirms."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import refusals_in, user_of
from controlplane.refusals import Conflict, Refusal
from provisioning.domain.checks import Result
from provisioning.membership import forms, services
from provisioning.membership.forms import MembershipForm
from provisioning.membership.preflight import member_numbered
from provisioning.models import DeploymentState, Operation, Topology
from provisioning.runtime.operations import Requester
from provisioning.web.frame import database_with_servers
from provisioning.web.live import render_live
from provisioning.web.page_actions import start

# Each action's URL name, path below the tab, form and button label.
ACTIONS: list[tuple[str, str, type[MembershipForm], str]] = [
    ("convert", "convert/", forms.ConvertForm, "Convert"),
    ("add_member", "add/", forms.AddForm, "Add member"),
    ("resize_oplog", "oplog/", forms.OplogForm, "Resize oplog"),
    ("change_member", "<int:number>/", forms.ChangeForm, "Change member"),
    ("remove_member", "<int:number>/remove/", forms.RemoveForm, "Remove member"),
    ("resync_member", "<int:number>/resync/", forms.ResyncForm, "Resync member"),
]
OUTDATED = {
    "reviewed": "The form was changed after that review.",
    "shown": "The member has changed since that page was shown.",
    "price": "The price has changed since that page was shown.",
}


@require_safe
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = database_with_servers(request, pk, Role.VIEWER)
    deployment = database.deployment
    is_changeable = deployment.managed and deployment.state == DeploymentState.READY
    context = {
        "database": database,
        "deployment": deployment,
        "tab": "members",
        "is_changeable": is_changeable,
        "may_change": is_changeable and access.may(user_of(request), Role.MEMBER, database.team_id),
        "convert_form": forms.ConvertForm(None, deployment),
        "add_form": forms.AddForm(None, deployment),
        "oplog_form": forms.OplogForm(None, deployment),
    }
    if is_changeable and deployment.topology == Topology.STANDALONE:
        with suppress(Refusal):
            context["conversion"] = services.conversion(deployment)
    return render_live(request, "provisioning/shape/tab.html", context)


@never_cache
@require_http_methods(["GET", "POST"])
def review(
    request: HttpRequest, pk: UUID, form_class: type[MembershipForm], verb: str, number: int | None = None
) -> HttpResponse:
    database = database_with_servers(request, pk, Role.MEMBER)
    try:
        member = None if number is None else member_numbered(database.deployment, number)
    except Refusal as refusal:
        messages.error(request, str(refusal))
        return redirect("provisioning:members", pk)
    if "review" in request.POST:
        typed = {name: request.POST.get(name, "") for name in form_class.base_fields}
        return redirect(f"{request.path}?{urlencode(typed)}")
    given = request.POST if request.method == "POST" else request.GET
    form = form_class(given if given or not form_class.base_fields else None, database.deployment, member)
    context: dict[str, Any] = {"database": database, "tab": "members", "form": form, "verb": verb}
    if request.method == "POST" and form.is_valid():
        try:
            return start(request, lambda by: _confirm(by, form, request.POST))
        except Refusal as refusal:
            context["refusal"] = refusal
    if form.is_valid():
        with refusals_in(form):
            context |= _preview_context(services.preview(form.change())) | {"shown": _reviewed_values(form)}
    return render(request, "provisioning/shape/review.html", context)


def _reviewed_values(form: MembershipForm) -> dict[str, str]:
    """Returns the values that the review page was based on, keyed like `OUTDATED`."""
    change = form.change()
    return {"reviewed": urlencode(form.cleaned_data), "shown": change.title, "price": change.cost.detail}


def _confirm(by: Requester, form: MembershipForm, posted: QueryDict) -> Operation:
    """Starts the change, unless it now differs from what the user reviewed."""
    for name, now in _reviewed_values(form).items():
        if posted.get(name, now).split() != now.split():
            advice = "Nothing was started. Read the review below, and confirm again."
            raise Conflict("page_outdated", f"{OUTDATED[name]} {advice}")
    return services.request(by, form.change())


def _preview_context(preview: services.ChangePreview) -> dict[str, Any]:
    warnings = [check for check in preview.checks if check.result == Result.WARNING]
    others = [check for check in preview.checks if check.result != Result.WARNING]
    found: dict[str, Any] = {"preview": preview, "warnings": warnings, "checks": others}
    return found | {"refusal": preview.failure.detail} if preview.failure else found


urlpatterns = [
    path("databases/<uuid:pk>/members/", tab, name="members"),
    *(
        path(f"databases/<uuid:pk>/members/{route}", review, {"form_class": form, "verb": verb}, name=name)
        for name, route, form, verb in ACTIONS
    ),
]
