"""A campaign's record as CSV: a row for each database, with what its team was told."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from django.db.models import Case, OuterRef, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from controlplane.pool import DOWNLOAD, take_slot
from controlplane.spreadsheets import csv_text
from fleet.models import Affected, Campaign, NoticeKind
from fleet.models.campaigns import OPEN
from provisioning.models import FormerPlan

ROWS_AT_ONCE = 1000
# Heading -> field of an affected database.
COLUMNS = {
    "team": "database__team__name",
    "team_id": "database__team",
    "database": "database__name",
    "database_id": "database",
    "plan": "plan_then",
    "deployment_id": "target__deployment",
    "wave": "target__wave",
    "canary": "target__is_canary",
    "from_version": "target__from_version",
    "to_version": "version_left",
    "state": "target__state",
    "reason": "target__reason",
    "operation_id": "target__operation",
    "started_at": "target__operation__started_at",
    "finished_at": "target__finished_at",
}
OF_A_NOTICE = ("state", "sent_at", "recipients", "answer")


def download(campaign: Campaign, for_spreadsheets: bool = False) -> StreamingHttpResponse:
    take_slot(None, DOWNLOAD)
    headers = {"Content-Disposition": content_disposition_header(True, f"campaign-{campaign.pk}.csv")}
    # Without the mark, Excel garbles every name that is not ASCII. Scripts are better off without it.
    parts = chain(["\N{BYTE ORDER MARK}"] if for_spreadsheets else [], _parts(campaign))
    return StreamingHttpResponse(parts, content_type="text/csv; charset=utf-8", headers=headers)


def _parts(campaign: Campaign) -> Iterator[str]:
    yield csv_text([[*COLUMNS, *(f"notice_{kind}_{name}" for kind in NoticeKind for name in OF_A_NOTICE)]])
    affected = _affected_at_the_time(campaign).order_by("pk").values("pk", "team", *COLUMNS.values())
    last = 0
    # A query for each part: no cursor stays open while a slow client reads.
    while rows := list(affected.filter(pk__gt=last)[:ROWS_AT_ONCE]):
        theirs = campaign.notices.filter(team__in={row["team"] for row in rows}).order_by("pk")
        latest = {(n["team"], n["kind"]): n for n in theirs.values("team", "kind", *OF_A_NOTICE)}
        yield csv_text(_cells(row, latest) for row in rows)
        last = rows[-1]["pk"]


def _affected_at_the_time(campaign: Campaign) -> QuerySet[Affected, Any]:
    """Returns the affected databases with their plan at the start and their version at the end."""
    left_since = FormerPlan.objects.filter(database=OuterRef("database"), until__gt=campaign.created_at)
    plan = Subquery(left_since.order_by("until").values("plan__slug")[:1])
    # Its sandboxes stand for a shared deployment, unless it had none.
    return campaign.affected.exclude(team=None, target__databases__gt=0).annotate(
        plan_then=Coalesce(plan, "database__plan__slug"),
        version_left=Case(
            When(target__state__in=OPEN, then=Value("")),
            When(target__to_version="", then="target__from_version"),
            default="target__to_version",
        ),
    )


def _cells(row: dict[str, Any], notices: dict[Any, Any]) -> Iterator[object]:
    yield from (row[field] for field in COLUMNS.values())
    for kind in NoticeKind.values:
        notice = notices.get((row["team"], kind), {})
        for name in OF_A_NOTICE:
            yield ", ".join(notice.get(name, ())) if name == "recipients" else notice.get(name)
