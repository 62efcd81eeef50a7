"""Adding, changing, testing and deleting channels."""

import uuid
from datetime import timedelta

from django.utils import timezone
from django.utils.crypto import constant_time_compare

from alerts import meters
from alerts.locks import exclusively
from alerts.models import AlertChannel, ChannelKind, Delivery
from alerts.rules.catalogue import Severity
from alerts.rules.meter import Action
from alerts.transports import TRANSPORTS, pagerduty, urls, webhook
from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Team, User
from controlplane.pool import LOOKUP, take_slot
from controlplane.refusals import Conflict, NotFound, Refusal

MAX_CHANNELS = 20
MAX_TESTS = 5
TEST_PERIOD_MINUTES = 10
# What a destination is called in requests and forms.
DESTINATION_FIELDS = {"email": "address", "pagerduty": "routing_key", "slack": "url", "webhook": "url"}
# How long a webhook's messages are also signed with its former secret.
SECRET_OVERLAP = timedelta(hours=24)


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


def find(team: Team | None, kind: str, typed: str) -> AlertChannel:
    destination = TRANSPORTS[kind].clean(typed)
    label = TRANSPORTS[kind].label(destination)
    if channel := _duplicate(AlertChannel(team=team, kind=kind, destination=destination, label=label)):
        return channel
    raise NotFound("unknown_channel", f"{label} is not a notification channel.")


def has_secret(channel: AlertChannel, typed: str) -> bool:
    return constant_time_compare(channel.signing_secret, _checked_secret(channel.kind, typed))


def add(
    actor: User,
    team: Team | None,
    kind: str,
    destination: str,
    min_severity: str = Severity.WARNING,
    page_on_return: bool = False,
    region: str = "",
    operation_endings: bool = False,
    signing_secret: str | None = None,
) -> AlertChannel:
    """Adds a channel, or returns an identical one, so that a repeated request pages nobody twice."""
    channel = AlertChannel(team=team, kind=kind, min_severity=min_severity, page_on_return=page_on_return)
    _set_endings(channel, operation_endings)
    secret = _checked_secret(kind, signing_secret) if signing_secret else ""
    channel.signing_secret = secret or (webhook.new_secret() if kind == ChannelKind.WEBHOOK else "")
    region = _region(channel, destination, region)
    _set_destination(actor, channel, _checked_destination(actor, channel, destination), region)
    with exclusively():
        twin = _duplicate(channel)
        if twin and _choices(twin) == _choices(channel) and secret in ("", twin.signing_secret):
            return twin
        _refuse_duplicate(channel)
        if AlertChannel.objects.live().filter(team=team).count() >= MAX_CHANNELS:
            raise Conflict(
                "too_many_channels",
                f"There can be at most {MAX_CHANNELS} notification channels. Delete one first.",
            )
        channel.save()
        record_event(channel, "alert_channel.added", f"Added the notification channel {channel}.", actor)
        meters.attach_channel(channel)
    return channel


def change(
    actor: User,
    channel: AlertChannel,
    destination: str | None = None,
    min_severity: str | None = None,
    page_on_return: bool | None = None,
    region: str = "",
    operation_endings: bool | None = None,
    signing_secret: str | None = None,
) -> None:
    cleaned = None if destination is None else _checked_destination(actor, channel, destination)
    secret = None if signing_secret is None else _checked_secret(channel.kind, signing_secret)
    with exclusively():
        _require_live(channel)
        target = cleaned or channel.destination, _region(channel, destination or "", region)
        if is_moved := target != (channel.destination, region_of(channel)):
            _set_destination(actor, channel, *target)
            _refuse_duplicate(channel)
        channel.min_severity = min_severity or channel.min_severity
        channel.page_on_return = channel.page_on_return if page_on_return is None else page_on_return
        if operation_endings is not None:
            _set_endings(channel, operation_endings)
        if secret is not None:
            _set_secret(channel, secret)
        channel.save()
        if is_moved:
            meters.retire(channel)
        record_event(channel, "alert_channel.changed", f"Changed the notification channel {channel}.", actor)
        meters.attach_channel(channel)


def rotate_secret(actor: User, channel: AlertChannel) -> None:
    if channel.kind != ChannelKind.WEBHOOK:
        raise Refusal("not_a_webhook", "Only a webhook channel's signing secret can be rotated.")
    with exclusively():
        _require_live(channel)
        _set_secret(channel, webhook.new_secret())
        channel.save()
        record_event(channel, "alert_channel.changed", f"Gave {channel} a new signing secret.", actor)


def delete(actor: User, channel: AlertChannel) -> None:
    with exclusively():
        _require_live(channel)
        channel.deleted_at, channel.destination = timezone.now(), ""
        channel.signing_secret = channel.former_secret = ""
        channel.save()
        record_event(channel, "alert_channel.deleted", f"Deleted the notification channel {channel}.", actor)
        meters.retire(channel)


def send_test(actor: User, channel: AlertChannel) -> Delivery:
    with exclusively():
        _require_live(channel)
        now = timezone.now()
        # Counted by team, since a limit for each channel would start afresh with every new one.
        tests = Delivery.objects.filter(
            team=channel.team_id, alert=None, operation=None, action=Action.TRIGGER
        )
        if tests.filter(created_at__gt=now - timedelta(minutes=TEST_PERIOD_MINUTES)).count() >= MAX_TESTS:
            cause = f"A team can send {MAX_TESTS} tests in {TEST_PERIOD_MINUTES} minutes. Try again later."
            raise TooManyTests("too_many_tests", cause)
        record_event(
            channel, "alert_channel.tested", f"Asked for a test of the notification channel {channel}.", actor
        )
        return meters.queue_single(channel, f"test/{uuid.uuid4()}")


def region_of(channel: AlertChannel) -> str:
    """Returns a channel's PagerDuty region, or an empty string for another kind."""
    return channel.region or (pagerduty.default_region() if channel.kind == ChannelKind.PAGERDUTY else "")


def _region(channel: AlertChannel, typed: str, chosen: str) -> str:
    if channel.kind == ChannelKind.PAGERDUTY:
        # A pasted integration URL knows better than a form's default.
        return pagerduty.region_named_in(typed) or chosen or region_of(channel)
    if chosen:
        raise Refusal("wrong_destination", "Only a PagerDuty channel has a region.", field="region")
    return ""


def _choices(channel: AlertChannel) -> tuple[str, bool, bool, str]:
    return channel.min_severity, channel.page_on_return, channel.operation_endings, region_of(channel)


def _checked_destination(actor: User, channel: AlertChannel, typed: str) -> str:
    destination = TRANSPORTS[channel.kind].clean(typed)
    if DESTINATION_FIELDS[channel.kind] == "url" and not actor.is_operator:
        take_slot(channel.team_id, LOOKUP)
        urls.require_allowed(destination, urls.allowed_networks(by_operator=False))
    return destination


def _checked_secret(kind: str, typed: str) -> str:
    if kind == ChannelKind.WEBHOOK:
        return webhook.clean_secret(typed)
    if kind == ChannelKind.PAGERDUTY:
        return pagerduty.clean_secret(typed)
    cause = "Only a webhook or PagerDuty channel has a signing secret."
    raise Refusal("wrong_destination", cause, field="signing_secret")


def _set_secret(channel: AlertChannel, secret: str) -> None:
    if channel.kind == ChannelKind.WEBHOOK and secret != channel.signing_secret:
        channel.former_secret = channel.signing_secret
        channel.former_secret_until = timezone.now() + SECRET_OVERLAP
    channel.signing_secret = secret


def _set_endings(channel: AlertChannel, wanted: bool) -> None:
    if wanted and channel.kind == ChannelKind.PAGERDUTY:
        cause = (
            "A PagerDuty channel cannot report the end of every operation, since each would page someone. "
            "It gets an alert when an operation fails."
        )
        raise Refusal("endings_would_page", cause, field="operation_endings")
    channel.operation_endings = wanted


def _set_destination(actor: User, channel: AlertChannel, destination: str, region: str) -> None:
    channel.region = region
    channel.is_operators_url = actor.is_operator and DESTINATION_FIELDS[channel.kind] == "url"
    channel.destination, channel.label = destination, TRANSPORTS[channel.kind].label(destination)
    channel.keeps_failing, channel.last_error, channel.paused_until = False, "", None


def _duplicate(channel: AlertChannel) -> AlertChannel | None:
    others = (
        AlertChannel.objects.live()
        .filter(team=channel.team_id, kind=channel.kind, label=channel.label)
        .exclude(pk=channel.pk)
    )
    return next((other for other in others if other.destination == channel.destination), None)


def _refuse_duplicate(channel: AlertChannel) -> None:
    if _duplicate(channel):
        cause = f"{channel.label} is already a notification channel. Change that one instead."
        raise Conflict("channel_exists", cause, field=DESTINATION_FIELDS[channel.kind])


def _require_live(channel: AlertChannel) -> None:
    channel.refresh_from_db()
    if channel.deleted_at:
        raise Conflict("channel_deleted", "This notification channel has been deleted.")
