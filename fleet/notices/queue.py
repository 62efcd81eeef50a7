"""Which teams are owed a notice. Call these under the campaign's lock."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, Max, OuterRef, Q

from fleet.campaigns import transitions, triggers
from fleet.models import Affected, Campaign, Notice, NoticeKind, NoticeState, Target, TargetState
from fleet.models.campaigns import OPEN
from fleet.models.notices import UNREACHED, UNSENT


def announce(campaign: Campaign, teams: Iterable[UUID]) -> None:
    """They are sent in this order. A team that has its notice gets no second."""
    teams = list(dict.fromkeys(teams))
    before = campaign.notices.filter(kind=NoticeKind.BEFORE, team__in=teams)
    have = set(before.values_list("team", flat=True))
    _add(campaign, NoticeKind.BEFORE, [team for team in teams if team not in have])


def follow_up(campaign: Campaign) -> bool:
    """Tells each team whose last target has ended. Returns whether there may be more to tell."""
    if not (
        ended := [target.pk for target in transitions.portion(campaign.targets.filter(owes_notice=True))]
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
    told = notices.filter(kind=NoticeKind.BEFORE, state__in=[NoticeState.SENT, NoticeState.PENDING])
    touched = theirs.filter(team__in=teams, target__operation__isnull=False)
    # It is worded as it is sent, so one that has yet to go will tell of this too.
    covered = notices.filter(kind=NoticeKind.AFTER, state__in=UNSENT, lease=None)
    owed = {*told.values_list("team", flat=True), *touched.values_list("team", flat=True)}
    owed -= {*covered.values_list("team", flat=True), *_up_to_date(campaign, teams)}
    _add(campaign, NoticeKind.AFTER, sorted(owed))
    return campaign.targets.filter(owes_notice=True).exists()


def _up_to_date(campaign: Campaign, teams: set[UUID]) -> set[UUID]:
    """Those that have had an outcome. A retry that is only blocked again is no news to them."""
    outcomes = campaign.notices.filter(team__in=teams, kind=NoticeKind.AFTER)
    heard = dict(outcomes.exclude(state=NoticeState.DROPPED).values_list("team").annotate(Max("created_at")))
    news = campaign.affected.filter(team__in=heard).exclude(target__state=TargetState.BLOCKED)
    latest = dict(news.values_list("team").annotate(Max("target__finished_at")))
    return {team for team, at in heard.items() if (latest.get(team) or at) <= at}


def drop_announcements(campaign: Campaign, now: datetime) -> None:
    """Those that a worker holds, it drops itself."""
    unsent = campaign.notices.filter(kind=NoticeKind.BEFORE, state__in=UNSENT)
    unsent.filter(Q(lease=None) | Q(due_at__lte=now)).update(
        state=NoticeState.DROPPED, due_at=None, lease=None
    )


def try_again(campaign: Campaign, now: datetime) -> None:
    """A change that is over is not announced, and an outcome that is being tried again is not reported."""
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
