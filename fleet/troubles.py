"""What the fleet adds to the alerts."""

from collections.abc import Iterator
from datetime import datetime

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, Found
from fleet.models import Campaign
from provisioning.models import OperationState


def halted_campaigns(now: datetime) -> Iterator[Found]:
    for campaign in Campaign.objects.filter(halted=True, state=OperationState.PAUSED):
        yield (
            None,
            None,
            Finding(Kind.CAMPAIGN_HALTED, str(campaign.pk), now, 1, f"{campaign}: {campaign.reason}"),
        )
