"""What the pages and the API show of a campaign."""

from django.db.models import Count, QuerySet

from fleet.models import Campaign, Notice, NoticeKind, NoticeState, Target
from fleet.models.notices import UNREACHED


def targets(campaign: Campaign) -> QuerySet[Target]:
    return campaign.targets.select_related("database__team", "operation").order_by("pk")


def notices(campaign: Campaign) -> QuerySet[Notice]:
    return campaign.notices.select_related("team").order_by("pk")


def unreached(campaign: Campaign) -> QuerySet[Notice]:
    return notices(campaign).filter(state__in=UNREACHED)


def notice_counts(campaign: Campaign) -> dict[str, dict[str, int]]:
    counts = {kind: dict.fromkeys(NoticeState.values, 0) for kind in NoticeKind.values}
    for state, kind, number in campaign.notices.values_list("state", "kind").annotate(number=Count("*")):
        counts[kind][state] = number
    return counts
