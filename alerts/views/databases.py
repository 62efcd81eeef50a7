"""A database's Alerts page: its alerts and its rules."""

from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from alerts.services import tuning
from alerts.views.alerts import listing, most_urgent_first, shown_to
from alerts.views.forms import RuleForm
from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from provisioning.web.frame import live_database


@require_safe
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    user = user_of(request)
    database = live_database(request, pk, Role.VIEWER)
    context = listing(request, most_urgent_first(shown_to(user).filter(database=database))) | {
        "database": database,
        "tab": "alerts",
        "rules": tuning.rules_of(user, database).values(),
        "may_tune": access.may(user, Role.MEMBER, database.team_id),
    }
    return render(request, "alerts/database.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def rule(request: HttpRequest, pk: UUID, kind: str) -> HttpResponse:
    user = user_of(request)
    database = live_database(request, pk, Role.MEMBER)
    if not (tuned := tuning.rules_of(user, database).get(kind)):
        raise Http404
    if "reset" in request.POST:
        tuning.reset(user, database, tuned.rule)
        messages.success(request, f"“{tuned.rule.title}” is back at its defaults.")
        return redirect("alerts:database", pk)
    form = RuleForm(posted(request), rule=tuned.rule, initial=vars(tuned.tuning))
    if form.is_valid():
        with refusals_in(form):
            tuning.tune(user, database, tuned.rule, form.cleaned_data)
            messages.success(request, f"Saved “{tuned.rule.title}”.")
            return redirect("alerts:database", pk)
    return render(
        request, "alerts/rule.html", {"database": database, "tab": "alerts", "tuned": tuned, "form": form}
    )
