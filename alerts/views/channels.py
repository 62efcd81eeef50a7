"""Alerts, Settings: the channels, and the log of their deliveries."""

from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import F, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from alerts import reach
from alerts.models import AlertChannel, ChannelKind, Delivery, DeliveryState
from alerts.services import channels
from alerts.views.forms import FLEET, ChannelForm
from controlplane.accounts import access
from controlplane.accounts.models import Role, Team, User
from controlplane.accounts.views import shown_once
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from controlplane.mail import has_mail_server
from controlplane.paging import page_of


@require_safe
def settings(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    rows = access.visible_to(user, AlertChannel.objects.live()).select_related("team").defer("destination")
    ordered = rows.order_by(F("team__name").asc(nulls_first=True), "created_at")
    context = {
        "page": page_of(request, ordered),
        "actable_teams": set(_teams_acted_for(user).values_list("pk", flat=True)),
        "has_mail_server": has_mail_server(),
        "fleet_is_unheard": user.is_operator and not reach.fleet_has_channel(),
    }
    return render(request, "alerts/settings.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def add(request: HttpRequest, kind: str) -> HttpResponse:
    if kind not in ChannelKind.values:
        raise Http404
    user = user_of(request)
    # The first is the default. An operator's own team usually has no databases.
    owners = [(FLEET, "The whole fleet")] if user.is_operator else []
    owners += [(str(team.pk), f"The team {team.name}") for team in _teams_acted_for(user)]
    if not owners:
        raise PermissionDenied("This needs the member role in a team. Ask one of the team's owners.")
    form = ChannelForm(posted(request), kind=kind, owners=owners)
    if form.is_valid():
        owner = form.cleaned_data["owner"]
        with refusals_in(form):
            team = channels.owning_team(user, None if owner == FLEET else UUID(owner), owner == FLEET)
            channel = channels.add(user, team, kind, **form.settings)
            messages.success(request, f"Added {channel}. Send a test to be sure that it works.")
            return (
                _show_secret(request, channel) if kind == ChannelKind.WEBHOOK else redirect("alerts:settings")
            )
    context = {"form": form, "kind": kind, "has_mail_server": has_mail_server()}
    return render(request, "alerts/channel.html", context)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def change(request: HttpRequest, pk: UUID) -> HttpResponse:
    channel = _channel(request, pk)
    initial = {
        "address": channel.label,
        "region": channels.region_of(channel),
        "min_severity": channel.min_severity,
        "page_on_return": channel.page_on_return,
        "operation_endings": channel.operation_endings,
    }
    form = ChannelForm(posted(request), kind=channel.kind, initial=initial)
    if form.is_valid():
        with refusals_in(form):
            channels.change(user_of(request), channel, **form.settings)
            messages.success(request, f"Saved {channel}.")
            return redirect("alerts:settings")
        channel.refresh_from_db()
    context = {"form": form, "kind": channel.kind, "channel": channel, "has_mail_server": has_mail_server()}
    return shown_once.show(
        request, lambda secret: render(request, "alerts/channel.html", context | {"secret": secret})
    )


@require_POST
def rotate_secret(request: HttpRequest, pk: UUID) -> HttpResponse:
    channel = _channel(request, pk)
    with refusals_as_messages(request):
        channels.rotate_secret(user_of(request), channel)
        return _show_secret(request, channel)
    return redirect("alerts:settings")


def _show_secret(request: HttpRequest, channel: AlertChannel) -> HttpResponse:
    page = reverse("alerts:change_channel", args=[channel.pk])
    return shown_once.redirect_with(request, page, channel.signing_secret)


@require_POST
def delete(request: HttpRequest, pk: UUID) -> HttpResponse:
    channel = _channel(request, pk)
    with refusals_as_messages(request):
        channels.delete(user_of(request), channel)
        messages.success(request, f"Deleted {channel}.")
    return redirect("alerts:settings")


@require_POST
def send_test(request: HttpRequest, pk: UUID) -> HttpResponse:
    channel = _channel(request, pk)
    with refusals_as_messages(request):
        channels.send_test(user_of(request), channel)
        messages.info(request, f"A test for {channel} is queued. The result will show below in a moment.")
        return redirect("alerts:deliveries")
    return redirect("alerts:settings")


@require_safe
def deliveries(request: HttpRequest) -> HttpResponse:
    rows = access.visible_to(user_of(request), Delivery.objects.for_display())
    state = request.GET.get("state", "")
    if state in DeliveryState.values:
        rows = rows.filter(state=state)
    page = page_of(request, rows)
    context = {"page": page, "state": state, "states": DeliveryState.choices}
    return render(request, "alerts/deliveries.html", context)


def _channel(request: HttpRequest, pk: UUID) -> AlertChannel:
    return access.fetch(user_of(request), AlertChannel.objects.live(), pk, Role.MEMBER)


def _teams_acted_for(user: User) -> QuerySet[Team]:
    roles = [role for role in Role if role.includes(Role.MEMBER)]
    return Team.objects.filter(memberships__user=user, memberships__role__in=roles).order_by("name")
