"""How far an alert has got on a user's own channels."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from operator import attrgetter
from uuid import UUID

from django.db.models import Q

from alerts.models import Alert, AlertChannel, ChannelKind, Delivery, DeliveryState, Meter
from alerts.rules.meter import Action
from controlplane.accounts.models import Membership, User
from controlplane.mail import has_mail_server


@dataclass
class Reach:
    """Counts the channels on which one occurrence was sent, failed, is waiting or is suppressed."""

    sent: int = 0
    failed: int = 0
    waiting: int = 0
    held: int = 0
    # Those that will send it later, the soonest first.
    holds: list[Meter] = field(default_factory=list)

    @property
    def channels(self) -> int:
        return self.sent + self.failed + self.waiting + self.held


def fleet_has_channel() -> bool:
    """Whether the operators have a channel. Email does not count without a mail server."""
    channels = AlertChannel.objects.of_operators()
    return (channels if has_mail_server() else channels.exclude(kind=ChannelKind.EMAIL)).exists()


def reach_of(user: User, alerts: Collection[Alert]) -> dict[UUID, Reach]:
    """Returns each alert's Reach by public id. An operator's channels are the fleet's and their teams'."""
    own = Q(team__in=Membership.objects.filter(user=user).values("team"))
    if user.is_operator:
        own |= Q(team=None)
    ids = [alert.public_id for alert in alerts]
    rows = Alert.objects.filter(Q(pk__in=ids) | Q(twin_of__in=ids))
    triggers = Delivery.objects.filter(own, action=Action.TRIGGER, alert__in=rows)
    by_alert: dict[UUID, dict[UUID, list[Delivery]]] = {pk: defaultdict(list) for pk in ids}
    for trigger in triggers.for_display():
        assert trigger.alert
        by_alert[trigger.alert.public_id][trigger.channel_id].append(trigger)
    return {pk: _reach(by_channel.values()) for pk, by_channel in by_alert.items()}


def _reach(by_channel: Collection[list[Delivery]]) -> Reach:
    """Counts the channels by outcome, given each one's triggers, newest first."""
    reach = Reach()
    for triggers in by_channel:
        last = triggers[0]
        if last.meter.held_until and last.meter.alert_id == last.alert_id:
            last.meter.channel = last.channel
            reach.holds.append(last.meter)
        if any(trigger.state == DeliveryState.SENT for trigger in triggers):
            reach.sent += 1
        elif last.meter.retired:
            continue
        elif last.last_error:
            reach.failed += 1
        elif last.state == DeliveryState.PENDING:
            reach.waiting += 1
        else:
            reach.held += 1
    reach.holds.sort(key=attrgetter("held_until"))
    return reach
