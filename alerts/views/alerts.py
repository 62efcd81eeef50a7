"""The list of alerts, one alert, and what can be done about it."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from alerts import reach, visibility
from alerts.links import action_of, subject_of
from alerts.models import Alert, AlertChannel, Delivery
from alerts.services import responses
from alerts.views.forms import SnoozeForm
from controlplane.accounts import access
from controlplane.accounts.models import Role, User
from controlplane.accounts.views.conventions import refusals_as_messages, user_of
from controlplane.paging import page_of

PAGE_SIZE = 30
SNOOZES = {60: "1 hour", 240: "4 hours", 1440: "1 day", responses.LONGEST_SNOOZE_MINUTES: "7 days"}


def shown_to(user: User) -> QuerySet[Alert]:
    return (
        visibility.alerts_for(user)
        .with_database()
        .select_related("team", "acknowledged_by", "twin_of", "twin")
    )


def listing(request: HttpRequest, alerts: QuerySet[Alert]) -> dict[str, Any]:
    user = user_of(request)
    page = page_of(request, alerts, PAGE_SIZE)
    teams = {alert.team_id for alert in page}
    reached = reach.reach_of(user, list(page))
    return {
        "page": page,
        "cards": [(alert, subject_of(alert), reached[alert.public_id]) for alert in page],
        "actable_teams": {team for team in teams if access.may(user, Role.MEMBER, team)},
    }


def most_urgent_first(alerts: QuerySet[Alert]) -> QuerySet[Alert]:
    # Firing before acknowledged, and critical before warning.
    return alerts.filter(resolved_at=None).order_by("-state", "severity", "-created_at")


@require_safe
def open_alerts(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    context = listing(request, most_urgent_first(shown_to(user)))
    if user.is_operator:
        context["fleet_is_unheard"] = not reach.fleet_has_channel()
    else:
        context["team_is_unheard"] = not access.visible_to(user, AlertChannel.objects.live()).exists()
    return render(request, "alerts/open.html", context)


@require_safe
def history(request: HttpRequest) -> HttpResponse:
    alerts = shown_to(user_of(request)).exclude(resolved_at=None).order_by("-created_at")
    if "database" in request.GET:
        try:
            alerts = alerts.filter(database=UUID(request.GET["database"]))
        except ValueError:
            raise BadRequest("`database` is not an id.") from None
    return render(request, "alerts/history.html", listing(request, alerts))


@require_safe
def detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    user = user_of(request)
    alert = visibility.fetch(user, pk)
    deliveries = access.visible_to(user, Delivery.objects.for_display())
    context = {
        "alert": alert,
        "reach": reach.reach_of(user, [alert])[alert.public_id],
        "subject": subject_of(alert),
        "advice": alert.advice_for(visibility.side_of(user)),
        "action": action_of(alert),
        "may_act": access.may(user, Role.MEMBER, alert.team_id),
        "snoozes": SNOOZES,
        "deliveries": deliveries.filter(alert__in=alert.with_twin)[:PAGE_SIZE],
        "others": shown_to(user).filter(key=alert.key).exclude(pk=alert.pk).order_by("-created_at")[:10],
    }
    return render(request, "alerts/detail.html", context)


@require_POST
def acknowledge(request: HttpRequest, pk: UUID) -> HttpResponse:
    alert = visibility.fetch(user_of(request), pk, Role.MEMBER)
    with refusals_as_messages(request):
        responses.acknowledge(alert, user_of(request))
        messages.success(request, f"Acknowledged: {alert}.")
    return _back(request, alert)


@require_POST
def snooze(request: HttpRequest, pk: UUID) -> HttpResponse:
    alert = visibility.fetch(user_of(request), pk, Role.MEMBER)
    form = SnoozeForm(request.POST)
    if not form.is_valid():
        raise BadRequest("`minutes` is not a number.")
    with refusals_as_messages(request):
        responses.snooze(alert, minutes := form.cleaned_data["minutes"], user_of(request))
        messages.success(request, f"{'Snoozed' if minutes else 'No longer snoozed'}: {alert}.")
    return _back(request, alert)


@login_not_required
@require_safe
def bell(request: HttpRequest) -> HttpResponse:
    # A page left open past its session goes to the login, and does not keep an old count.
    if not request.user.is_authenticated:
        return HttpResponseClientRefresh()
    return render(request, "alerts/bell_count.html")


def _back(request: HttpRequest, alert: Alert) -> HttpResponse:
    target = request.POST.get("next", "")
    is_ours = target.startswith("/") and url_has_allowed_host_and_scheme(target, None)
    return redirect(target if is_ours else alert)
