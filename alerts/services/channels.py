"""Adding, changing, testing and deleting channels."""

import uuid
from datetime import timedelta

from django.utils import timezone

from alerts import meters
from alerts.locks import exclusively
from alerts.models import AlertChannel, ChannelKind, Delivery
from alerts.rules.catalogue import Severity
from alerts.rules.meter import Action
from alerts.transports import TRANSPORTS, pagerduty
from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Team, User
from controlplane.refusals import Conflict, Refusal

MAX_CHANNELS = 20
MAX_TESTS = 5
TEST_PERIOD_MINUTES = 10
# What a destination is called in requests and forms.
DESTINATION_FIELDS = {"email": "address", "pagerduty": "routing_key"}


class TooManyTests(Refusal):
    status = 429


def owning_team(user: User, team_id: uuid.UUID | None, fleet: bool) -> Team | None:
    if not fleet:
        return access.acting_team(user, team_id)
    access.require_operator(user)
    if team_id:
        raise Refusal(
            "fleet_has_no_team", "A channel is for one team or for the fleet, not both.", field="team"
        )
    return None


def add(
    actor: User,
    team: Team | None,
    kind: str,
    destination: str,
    min_severity: str = Severity.WARNING,
    page_on_return: bool = False,
    region: str = "",
) -> AlertChannel:
    """Adds a channel, or returns an identical one, so that a repeated request pages nobody twice."""
    channel = AlertChannel(team=team, kind=kind, min_severity=min_severity, page_on_return=page_on_return)
    _set_destination(channel, TRANSPORTS[kind].clean(destination), _region(channel, destination, region))
    with exclusively():
        twin = _duplicate(channel)
        if twin and _choices(twin) == _choices(channel):
            return twin
        _refuse_duplicate(channel)
        if AlertChannel.objects.live().filter(team=team).count() >= MAX_CHANNELS:
            raise Conflict("too_many_channels", f"There can be {MAX_CHANNELS} channels. Delete one first.")
        channel.save()
        record_event(channel, "alert_channel.added", f"Added the alert channel {channel}.", actor)
        meters.attach_channel(channel)
    return channel


def change(
    actor: User,
    channel: AlertChannel,
    destination: str | None = None,
    min_severity: str | None = None,
    page_on_return: bool | None = None,
    region: str = "",
) -> None:
    cleaned = None if destination is None else TRANSPORTS[channel.kind].clean(destination)
    with exclusively():
        _require_live(channel)
        target = cleaned or channel.destination, _region(channel, destination or "", region)
        if target != (channel.destination, region_of(channel)):
            meters.retire(channel)
            _set_destination(channel, *target)
            _refuse_duplicate(channel)
        channel.min_severity = min_severity or channel.min_severity
        channel.page_on_return = channel.page_on_return if page_on_return is None else page_on_return
        channel.save()
        record_event(channel, "alert_channel.changed", f"Changed the alert channel {channel}.", actor)
        meters.attach_channel(channel)


def delete(actor: User, channel: AlertChannel) -> None:
    with exclusively():
        _require_live(channel)
        channel.deleted_at, channel.destination = timezone.now(), ""
        channel.save()
        record_event(channel, "alert_channel.deleted", f"Deleted the alert channel {channel}.", actor)
        meters.retire(channel)


def send_test(actor: User, channel: AlertChannel) -> Delivery:
    with exclusively():
        _require_live(channel)
        now = timezone.now()
        # Counted by team, since a limit for each channel would start afresh with every new one.
        tests = Delivery.objects.filter(team=channel.team_id, alert=None, action=Action.TRIGGER)
        if tests.filter(created_at__gt=now - timedelta(minutes=TEST_PERIOD_MINUTES)).count() >= MAX_TESTS:
            cause = f"A team can send {MAX_TESTS} tests in {TEST_PERIOD_MINUTES} minutes. Try again later."
            raise TooManyTests("too_many_tests", cause)
        key = f"test/{uuid.uuid4()}"
        target = {"destination": channel.destination, "label": channel.label, "region": channel.region}
        meter = channel.meters.create(
            key=key, dedup_key=meters.dedup_key(channel, key), retired=True, **target
        )
        record_event(
            channel, "alert_channel.tested", f"Asked for a test of the alert channel {channel}.", actor
        )
        return meters.queue(meter, Action.TRIGGER, now)


def region_of(channel: AlertChannel) -> str:
    """Returns a channel's PagerDuty region, or an empty string for email."""
    return channel.region or (pagerduty.default_region() if channel.kind == ChannelKind.PAGERDUTY else "")


def _region(channel: AlertChannel, typed: str, chosen: str) -> str:
    if channel.kind == ChannelKind.PAGERDUTY:
        # A pasted integration URL knows better than a form's default.
        return pagerduty.region_named_in(typed) or chosen or region_of(channel)
    if chosen:
        raise Refusal("wrong_destination", "Only a PagerDuty channel has a region.", field="region")
    return ""


def _choices(channel: AlertChannel) -> tuple[str, bool, str]:
    return channel.min_severity, channel.page_on_return, region_of(channel)


def _set_destination(channel: AlertChannel, destination: str, region: str) -> None:
    channel.region = region
    channel.destination, channel.label = destination, TRANSPORTS[channel.kind].label(destination)
    channel.keeps_failing, channel.last_error, channel.paused_until = False, "", None


def _duplicate(channel: AlertChannel) -> AlertChannel | None:
    others = (
        AlertChannel.objects.live().filter(team=channel.team_id, label=channel.label).exclude(pk=channel.pk)
    )
    return next((other for other in others if other.destination == channel.destination), None)


def _refuse_duplicate(channel: AlertChannel) -> None:
    if _duplicate(channel):
        cause = f"{channel.label} is already a channel. Change that one instead."
        raise Conflict("channel_exists", cause, field=DESTINATION_FIELDS[channel.kind])


def _require_live(channel: AlertChannel) -> None:
    channel.refresh_from_db()
    if channel.deleted_at:
        raise Conflict("channel_deleted", "This channel has been deleted.")
