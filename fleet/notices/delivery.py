"""Sends the notices that are due, and records each. No transaction is open while the server is called."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane import leases
from controlplane.backoff import Backoff
from controlplane.mail import Connection, Receipt, Unreachable
from controlplane.text import one_line
from fleet.campaigns import triggers
from fleet.heroku import contacts
from fleet.models import Affected, Notice, NoticeKind, NoticeState
from fleet.notices.messages import notice_mail
from fleet.notices.recipients import OWNERS
from provisioning.models import OperationState

logger = logging.getLogger(__name__)

BATCH = 50
# Longer than one message can take, with each of SMTP's commands just within its timeout.
LEASE_SECONDS = 90
# A batch that takes longer is released, so that no message begins near the end of its lease.
BATCH_SECONDS = 15
# The waits between the attempts add up to about an hour.
BACKOFF = Backoff.doubling(30, 32 * 60)
ATTEMPTS = 8
ANSWER_LIMIT = 500


def due() -> QuerySet[Notice]:
    return Notice.objects.filter(due_at__lte=timezone.now())


def send_due() -> None:
    while batch := _take():
        with closing(Connection()) as connection:
            _Batch(batch).send(connection)
        awaited = {notice.campaign_id for notice in batch if notice.kind == NoticeKind.BEFORE}
        triggers.look_now(pk__in=awaited, starts_at=None, due_at__isnull=False)


def _take() -> list[Notice]:
    with transaction.atomic():
        free = due().select_for_update(no_key=True, skip_locked=True).order_by("-is_urgent", "due_at", "pk")
        batch = Notice.objects.filter(pk__in=list(free.values_list("pk", flat=True)[:BATCH]))
        if not (lease := leases.take(batch, Q(due_at__lte=timezone.now()), LEASE_SECONDS)):
            return []
        return list(lease.row.select_related("campaign", "team").order_by("-is_urgent", "pk"))


class _Batch:
    def __init__(self, notices: Sequence[Notice]) -> None:
        self.notices, self.ends_at = notices, time.monotonic() + BATCH_SECONDS
        teams = {notice.team_id for notice in notices}
        self.owners = defaultdict(list)
        for team, address in OWNERS.filter(team__in=teams).order_by("pk").values_list("team", "user__email"):
            self.owners[team].append(address)
        self.add_ons = {}
        ordered = contacts.reachable().filter(database__team__in=teams)
        for team, name, addresses in ordered.values_list("database__team", "name", "contacts"):
            self.add_ons[team] = name
            self.owners[team] += [address for address in addresses if address not in self.owners[team]]
        self.affected = defaultdict(list)
        rows = Affected.objects.filter(team__in=teams, campaign__in={n.campaign_id for n in notices})
        for row in rows.select_related("database", "target__deployment__maintenance").order_by("pk"):
            self.affected[row.campaign_id, row.team_id].append(row)

    def send(self, connection: Connection) -> None:
        for place, notice in enumerate(self.notices):
            rest = self.notices[place:]
            if place and time.monotonic() > self.ends_at:
                with transaction.atomic():
                    for unsent in rest:
                        _lease(unsent).release(due_at=notice.created_at)
                return
            if notice.kind == NoticeKind.BEFORE and notice.campaign.state == OperationState.CANCELLED:
                _lease(notice).release(due_at=None, state=NoticeState.DROPPED)
                continue
            try:
                _record(notice, self._attempt(notice, connection))
            except Unreachable as error:
                with transaction.atomic():
                    for unsent in rest:
                        _record(unsent, Receipt(str(error), retryable=True))
                return

    def _attempt(self, notice: Notice, connection: Connection) -> Receipt:
        if not (owners := self.owners[notice.team_id]):
            return Receipt("The team has no active owner.")
        try:
            affected = self.affected[notice.campaign_id, notice.team_id]
            return connection.send(notice_mail(notice, owners, affected, self.add_ons.get(notice.team_id)))
        except Unreachable:
            raise
        except Exception as error:
            logger.exception("Notice %s could not be made", notice.pk)
            return Receipt(f"Changeover could not send it ({type(error).__name__}). Its log has more.")


def _lease(notice: Notice) -> leases.Lease[Notice]:
    return leases.held_on(notice, LEASE_SECONDS)


def _record(notice: Notice, receipt: Receipt) -> None:
    now, attempts = timezone.now(), notice.attempts + 1
    due_at: datetime | None = None
    if receipt.accepted:
        state = NoticeState.SENT
    elif receipt.retryable and attempts < ATTEMPTS:
        state, due_at = NoticeState.RETRYING, now + timedelta(seconds=BACKOFF.seconds_after(attempts))
    else:
        state = NoticeState.FAILED
    _lease(notice).release(
        state=state,
        attempts=attempts,
        recipients=receipt.accepted,
        answer=one_line(receipt.answer)[:ANSWER_LIMIT],
        sent_at=now if receipt.accepted else None,
        due_at=due_at,
    )
