"""The page on which a team sees what resuming expiry would delete, and resumes it."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import refusals_as_messages, user_of
from controlplane.refusals import Refusal
from provisioning.restores import expiry
from provisioning.web.frame import backed_up_database
from provisioning.web.page_actions import start


@never_cache
@require_safe
def page(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = backed_up_database(request, pk, Role.VIEWER)
    may_change = access.may(user_of(request), Role.MEMBER, database.team_id)
    context = {"database": database, "tab": "backups", "may_change": may_change, "is_expiry_page": True}
    try:
        context["ttls"] = expiry.ttls_of(database)
    except Refusal as refusal:
        context["refusal"] = refusal
    return render(request, "provisioning/backups/expiry.html", context)


def resume(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = backed_up_database(request, pk, Role.MEMBER)
    if request.method == "POST":
        with refusals_as_messages(request):
            return start(request, lambda by: expiry.resume(by, database))
    return redirect("provisioning:expiry", pk)
