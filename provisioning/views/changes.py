"""Change Version: a GET shows the plan, and a POST confirms it."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from controlplane.accounts.models import Role
from controlplane.refusals import Refusal
from provisioning.models import Channel, Database, Operation, OperationKind, Version
from provisioning.rules.checks import Result
from provisioning.services import previews, restores, rolls
from provisioning.services.operations import Requester
from provisioning.services.previews import Preview
from provisioning.views.admin import admin_page, database_with_servers, require_as_shown
from provisioning.views.forms import VersionForm
from provisioning.views.starting import start


@never_cache
@require_http_methods(["GET", "POST"])
def change_version(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = database_with_servers(request, pk, Role.MEMBER)
    if request.method == "GET":
        return _plan_page(request, database, request.GET)

    def confirm(by: Requester) -> Operation:
        require_as_shown(request, database.deployment)
        version, accepted = request.POST.get("version", ""), bool(request.POST.get("accept_irreversible"))
        return rolls.change_version(
            by, database.deployment, version, accepted, not request.POST.get("decline_backup")
        )

    try:
        return start(request, confirm)
    except Refusal as refusal:
        return _plan_page(request, database, request.POST, refusal)


@never_cache
def rehearse(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = database_with_servers(request, pk, Role.MEMBER)
    if request.method != "POST":
        return redirect("provisioning:admin", pk)
    try:
        return start(
            request, lambda by: restores.rehearse(by, database.deployment, request.POST.get("version", ""))
        )
    except Refusal as refusal:
        return _plan_page(request, database, request.POST, refusal)


def _plan_page(
    request: HttpRequest, database: Database, given: QueryDict, refusal: Refusal | None = None
) -> HttpResponse:
    try:
        plan = _plan(database, given.get("version", ""))
    except Refusal as no_plan:
        if "back" in given:
            return admin_page(request, database, refused={"back": no_plan})
        form = VersionForm({"version": given.get("version")}, database.deployment)
        if form.is_valid():
            form.add_error("version", str(no_plan))
        return admin_page(request, database, version_form=form)
    on_the_way = Version.objects.filter(version__in=[hop.version for hop in plan.hops])
    rehearsals = database.operations.filter(kind=OperationKind.REHEARSE).order_by("created_at")
    context = {
        "database": database,
        "tab": "admin",
        "plan": plan,
        "warned": on_the_way.exclude(warning="", channel=Channel.STABLE),
        "failures": [check for check in plan.checks if check.result == Result.FAILED],
        # The path's warning is the point of no return, which has a notice of its own.
        "warnings": [c for c in plan.checks if c.result == Result.WARNING and c.name != "path"],
        "refusal": refusal,
        "is_declined": given.get("decline_backup"),
        "rehearsal": rehearsals.filter(params__version=plan.version, params__from=plan.from_version).last(),
        "is_accepted": refusal and refusal.code != "page_outdated" and given.get("accept_irreversible"),
    }
    return render(request, "provisioning/admin/plan.html", context)


def _plan(database: Database, version: str) -> Preview:
    # As if accepted: the page asks for that with a tick, and the confirmation is refused without it.
    plan = previews.preview_change(database.deployment, version, accept_irreversible=True)
    if not plan.hops:
        raise Refusal("no_route", plan.checks[0].detail)
    return plan
