"""Queues a campaign's notices. Call these functions under the campaign's lock."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, Max, OuterRef, Q

from fleet.campaigns import transitions, triggers
from fleet.models import Affected, Campaign, Notice, NoticeKind, NoticeState, Target, TargetState
from fleet.models.campaigns import OPEN
from fleet.models.notices import UNREACHED, UNSENT


def announce(campaign: Campaign, teams: Iterable[UUID]) -> None:
    """Queues an advance notice, in this order, for each team that has none yet."""
    teams = list(dict.fromkeys(teams))
    before = campaign.notices.filter(kind=NoticeKind.BEFORE, team__in=teams)
    have = set(before.values_list("team", flat=True))
    _add(campaign, NoticeKind.BEFORE, [team for team in teams if team not in have])


def follow_up(campaign: Campaign) -> bool:
    """Queues the outcome for each team whose last target has ended. Returns whether more may remain."""
    if not (
        ended := [target.pk for target in transitions.first_batch(campaign.targets.filter(owes_notice=True))]
    ):
        return False
    Target.objects.filter(pk__in=ended).update(owes_notice=False)
    teams = set(Affected.objects.filter(target__in=ended).exclude(team=None).values_list("team", flat=True))
    theirs = campaign.affected.filter(team__in=teams)
    unfinished = theirs.filter(Q(target__state__in=OPEN) | Q(target__owes_notice=True))
    teams -= set(unfinished.values_list("team", flat=True))

    notices = campaign.notices.filter(team__in=teams)
    # To announce the change now would mislead.
    notices.filter(kind=NoticeKind.BEFORE, state=NoticeState.RETRYING, lease=None).update(
        state=NoticeState.FAILED, due_at=None
    )
    notified = notices.filter(kind=NoticeKind.BEFORE, state__in=[NoticeState.SENT, NoticeState.PENDING])
    touched = theirs.filter(team__in=teams, target__operation__isnull=False)
    # It is worded as it is sent, so one that has yet to go will tell of this too.
    covered = notices.filter(kind=NoticeKind.AFTER, state__in=UNSENT, lease=None)
    owed = {*notified.values_list("team", flat=True), *touched.values_list("team", flat=True)}
    owed -= {*covered.values_list("team", flat=True), *_up_to_date(campaign, teams)}
    _add(campaign, NoticeKind.AFTER, sorted(owed))
    return campaign.targets.filter(owes_notice=True).exists()


def _up_to_date(campaign: Campaign, teams: set[UUID]) -> set[UUID]:
    """Returns the teams that know the latest outcome. A retry that is blocked again is no news."""
    outcomes = campaign.notices.filter(team__in=teams, kind=NoticeKind.AFTER)
    heard = dict(outcomes.exclude(state=NoticeState.DROPPED).values_list("team").annotate(Max("created_at")))
    news = campaign.affected.filter(team__in=heard).exclude(target__state=TargetState.BLOCKED)
    latest = dict(news.values_list("team").annotate(Max("target__finished_at")))
    return {team for team, at in heard.items() if (latest.get(team) or at) <= at}


def drop_announcements(campaign: Campaign, now: datetime) -> None:
    """Drops the unsent advance notices. A worker drops those that it has leased itself."""
    unsent = campaign.notices.filter(kind=NoticeKind.BEFORE, state__in=UNSENT)
    unsent.filter(Q(lease=None) | Q(due_at__lte=now)).update(
        state=NoticeState.DROPPED, due_at=None, lease=None
    )


def try_again(campaign: Campaign, now: datetime) -> None:
    """Requeues undelivered notices, except those of finished changes and of outcomes being retried."""
    to_come = Exists(campaign.affected.filter(team=OuterRef("team"), target__state=TargetState.WAITING))
    unreached = campaign.notices.filter(state__in=UNREACHED, lease=None)
    outdated = campaign.notices.filter(to_come, kind=NoticeKind.AFTER, lease=None)
    outdated.exclude(state=NoticeState.SENT).update(state=NoticeState.DROPPED, due_at=None)
    wanted = unreached.filter(Q(to_come) | Q(kind=NoticeKind.AFTER))
    if wanted.update(state=NoticeState.PENDING, attempts=0, due_at=now):
        triggers.wake_senders()


def _add(campaign: Campaign, kind: NoticeKind, teams: list[UUID]) -> None:
    if teams:
        about = {"campaign": campaign, "kind": kind, "is_urgent": campaign.emergency}
        Notice.objects.bulk_create(Notice(team_id=team, **about) for team in teams)
        triggers.wake_senders()
