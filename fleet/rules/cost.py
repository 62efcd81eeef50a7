"""What a database costs in a month: its plans by the second, and its extra storage by each day's peak."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from itertools import pairwise
from typing import TypeVar

from controlplane.refusals import Refusal
from controlplane.text import bare
from provisioning.domain.prices import Terms

CENT, INSTANT = Decimal("0.01"), timedelta(microseconds=1)
FOR_EVER = datetime.max.replace(tzinfo=UTC)
Value = TypeVar("Value")
# Each value with the moment at which it ended, in order. The last is FOR_EVER.
History = Sequence[tuple[datetime, Value]]
NEVER_PAUSED = ((FOR_EVER, None),)


@dataclass(frozen=True)
class Month:
    """A calendar month in UTC."""

    start: datetime

    @classmethod
    def of(cls, moment: datetime) -> "Month":
        return cls(datetime.combine(moment.astimezone(UTC).date().replace(day=1), time(), UTC))

    @classmethod
    def typed(cls, text: str, now: datetime) -> "Month":
        """Parses a month such as 2026-03. Empty text means the current month."""
        if not bare(text):
            return cls.of(now)
        match = re.fullmatch(r"(2\d{3})[-/](0?[1-9]|1[0-2])", bare(text), re.ASCII)
        if not match or (start := datetime(int(match[1]), int(match[2]), 1, tzinfo=UTC)) > now:
            raise Refusal(
                "invalid_month", f"Give a month as YYYY-MM, no later than {cls.of(now)}.", field="month"
            )
        return cls(start)

    @property
    def end(self) -> datetime:
        return Month.of(self.start + timedelta(days=31)).start

    @property
    def previous(self) -> "Month":
        return Month.of(self.start - INSTANT)

    def share(self, start: datetime, end: datetime) -> Decimal:
        return Decimal((end - start) // INSTANT) / ((self.end - self.start) // INSTANT)

    def __str__(self) -> str:
        return f"{self.start:%Y-%m}"


@dataclass(frozen=True)
class Line:
    """The cost of a period on one plan at one price."""

    plan: str
    start: datetime
    end: datetime
    terms: Terms
    plan_cost: Decimal
    storage_cost: Decimal
    is_paused: bool = False

    @property
    def cost(self) -> Decimal:
        return self.plan_cost + self.storage_cost


def lines(
    month: Month,
    start: datetime,
    end: datetime,
    plans: History[str],
    prices: Mapping[str, History[Terms]],
    stored_on: Callable[[date], int] | None,
    pauses: History[int | None] = NEVER_PAUSED,
) -> list[Line]:
    """Returns the month's cost lines for a database that existed from `start` to `end`.

    `stored_on` is None if it never used extra storage. `pauses` has its size while paused, and else None.
    """
    found = []
    for on, off, plan in _within(plans, max(start, month.start), min(end, month.end)):
        for first, last, terms in _within(prices[plan], on, off):
            for since, until, paused_bytes in _within(pauses, first, last):
                share = month.share(since, until)
                if paused_bytes is None:
                    gb = _extra_gb_months(month, since, until, terms, stored_on) if stored_on else Decimal(0)
                    costs = _cents(terms.price * share), _cents(gb * terms.price_per_extra_gb)
                else:
                    costs = _cents(Decimal(0)), _cents(terms.while_paused(paused_bytes) * share)
                found.append(Line(plan, since, until, terms, *costs, paused_bytes is not None))
    return found


def _within(
    history: History[Value], start: datetime, end: datetime
) -> Iterator[tuple[datetime, datetime, Value]]:
    for until, value in history:
        if start < min(until, end):
            yield start, min(until, end), value
            start = until


def _extra_gb_months(
    month: Month, start: datetime, end: datetime, terms: Terms, stored_on: Callable[[date], int]
) -> Decimal:
    midnights = (month.start + timedelta(days=day) for day in range(31))
    cuts = [start, *(midnight for midnight in midnights if start < midnight < end), end]
    days = (
        terms.extra_gb(stored_on(a.astimezone(UTC).date())) * month.share(a, b) for a, b in pairwise(cuts)
    )
    return sum(days, Decimal(0))


def _cents(amount: Decimal) -> Decimal:
    return amount.quantize(CENT, ROUND_HALF_UP)
