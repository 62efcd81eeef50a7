"""What the fleet adds to the alerts."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, Found
from fleet.models import Campaign, HerokuResource
from provisioning.domain.text import counted
from provisioning.models import OperationState

# Most failed calls pass by themselves.
HEROKU_GRACE_PERIOD = timedelta(minutes=5)


def halted_campaigns(now: datetime) -> Iterator[Found]:
    for campaign in Campaign.objects.filter(halted=True, state=OperationState.PAUSED):
        sentence = f"{campaign}: {campaign.reason}"
        yield None, None, Finding(Kind.CAMPAIGN_HALTED, str(campaign.pk), now, 1, sentence)


def heroku_behind(now: datetime) -> Iterator[Found]:
    """Yields one finding for all failing add-ons, since an outage of Heroku fails them together."""
    failing = HerokuResource.objects.without_secrets().filter(failing_since__lte=now - HEROKU_GRACE_PERIOD)
    if settings.HEROKU_ENABLED and (first := failing.order_by("failing_since").first()):
        sentence = (
            f"Heroku is not up to date on {counted(failing.count(), 'add-on')}. {first}: {first.problem}"
        )
        yield None, None, Finding(Kind.HEROKU_BEHIND, "", now, 1, sentence)
