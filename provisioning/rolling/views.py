"""The Admin page's version change (a GET previews, a POST confirms), finalize, restart and stepdown."""

from collections.abc import Callable
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from controlplane.accounts.models import Role
from controlplane.refusals import Conflict, Refusal
from provisioning.domain.checks import COPY_COSTS, COPY_OFFER, Result
from provisioning.domain.findings import FindingsCheck
from provisioning.models import Channel, Database, Deployment, Operation, OperationKind, Version
from provisioning.rolling import previews, services
from provisioning.rolling import services as rolling
from provisioning.rolling.params import Method
from provisioning.rolling.previews import Preview
from provisioning.runtime.operations import Requester
from provisioning.web.admin_tab import admin_page
from provisioning.web.forms import VersionForm
from provisioning.web.frame import database_with_servers
from provisioning.web.page_actions import start


@never_cache
@require_http_methods(["GET", "POST"])
def change_version(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = database_with_servers(request, pk, Role.MEMBER)
    if request.method == "GET":
        return plan_page(request, database, request.GET)

    def confirm(by: Requester) -> Operation:
        require_as_shown(request, database.deployment)
        version, accepted = request.POST.get("version", ""), bool(request.POST.get("accept_irreversible"))
        backup, may_break = (
            not request.POST.get("decline_backup"),
            bool(request.POST.get("accept_incompatible")),
        )
        how = (_method(request.POST), bool(request.POST.get("await_cut_over")))
        return services.change_version(by, database.deployment, version, accepted, backup, may_break, *how)

    try:
        return start(request, confirm)
    except Refusal as refusal:
        return plan_page(request, database, request.POST, refusal)


def _method(given: QueryDict) -> Method:
    return Method.COPY if given.get("method") == Method.COPY else Method.ROLLING


def plan_page(
    request: HttpRequest, database: Database, given: QueryDict, refusal: Refusal | None = None
) -> HttpResponse:
    try:
        plan = _plan(database, given.get("version", ""), _method(given))
    except Refusal as no_plan:
        if request.headers.get("HX-Request"):
            # The page that was waiting for its checks has no place for the Admin page.
            return HttpResponseClientRedirect(request.get_full_path())
        if "back" in given:
            return admin_page(request, database, refused={"back": no_plan})
        form = VersionForm({"version": given.get("version")}, database.deployment)
        if form.is_valid():
            form.add_error("version", str(no_plan))
        offered = given.get("version") if COPY_OFFER in str(no_plan) else None
        return admin_page(request, database, version_form=form, copy_offered_to=offered)
    on_the_way = Version.objects.filter(version__in=[hop.version for hop in plan.hops])
    rehearsals = database.operations.filter(kind=OperationKind.REHEARSE).order_by("created_at")
    context = {
        "database": database,
        "tab": "admin",
        "plan": plan,
        "by_copy": plan.method == Method.COPY,
        "copy_costs": COPY_COSTS,
        "warned": on_the_way.exclude(warning="", channel=Channel.STABLE),
        "failures": [check for check in plan.checks if check.result == Result.FAILED],
        "unfinished_checks": [check for check in plan.checks if check.result == Result.DEFERRED],
        # The point of no return and the findings have notices of their own.
        "notices": [c for c in plan.checks if c.name != "path" and not isinstance(c, FindingsCheck)],
        "breaks": any(finding.breaks for finding in plan.findings),
        "may_confirm": not (plan.is_blocked or plan.is_pending),
        "refusal": refusal,
        "is_declined": given.get("decline_backup"),
        "rehearsal": rehearsals.filter(params__version=plan.version, params__from=plan.from_version).last(),
        "is_accepted": refusal and refusal.code != "page_outdated" and given.get("accept_irreversible"),
    }
    return render(request, "provisioning/admin/plan.html", context)


def _plan(database: Database, version: str, method: Method) -> Preview:
    # Preview as if accepted: the page has a checkbox for that, and the POST is refused without it.
    plan = previews.preview_change(database.deployment, version, accept_irreversible=True, method=method)
    if not plan.hops:
        raise Refusal("no_route", plan.checks[0].detail)
    return plan


Work = Callable[[Requester, Deployment], Operation]


def require_as_shown(request: HttpRequest, deployment: Deployment) -> None:
    """Refuses a confirmation from a page that was shown before the database's version changed."""
    if request.POST.get("running") != deployment.version:
        cause = f"The database has changed to {deployment.version} since that page was shown."
        raise Conflict(
            "page_outdated", f"{cause} Nothing was started. Check the steps below, and confirm again."
        )


def restart(request: HttpRequest, pk: UUID) -> HttpResponse:
    return _act(request, pk, "restart", rolling.restart)


def step_down(request: HttpRequest, pk: UUID) -> HttpResponse:
    return _act(request, pk, "step_down", rolling.step_down)


def finalize(request: HttpRequest, pk: UUID) -> HttpResponse:
    def if_accepted(by: Requester, deployment: Deployment) -> Operation:
        require_as_shown(request, deployment)
        if not request.POST.get("accept_irreversible"):
            raise Refusal("irreversible_not_accepted", "Finalizing cannot be undone. Tick the box to go on.")
        return rolling.finalize_version(by, deployment, not request.POST.get("decline_backup"))

    return _act(request, pk, "finalize", if_accepted)


@never_cache
def _act(request: HttpRequest, pk: UUID, action: str, work: Work) -> HttpResponse:
    database = database_with_servers(request, pk, Role.MEMBER)
    # A refusal leaves this address in the browser's bar, and a login leads back to it.
    if request.method != "POST":
        return redirect("provisioning:admin", pk)
    try:
        return start(request, lambda by: work(by, database.deployment))
    except Refusal as refusal:
        return admin_page(request, database, refused={action: refusal})


urlpatterns = [
    path("databases/<uuid:pk>/admin/change-version/", change_version, name="change_version"),
    path("databases/<uuid:pk>/admin/finalize/", finalize, name="finalize"),
    path("databases/<uuid:pk>/admin/restart/", restart, name="restart"),
    path("databases/<uuid:pk>/admin/step-down/", step_down, name="step_down"),
]
