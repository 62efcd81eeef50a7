"""A campaign's record as CSV: a row for each database, with what its team was told."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from fleet.models import Campaign, NoticeKind
from fleet.rules.spreadsheets import csv_text

ROWS_AT_ONCE = 1000
# Heading -> field of an affected database.
COLUMNS = {
    "team": "team__name",
    "team_id": "team",
    "database": "database__name",
    "database_id": "database",
    "plan": "database__plan__slug",
    "deployment_id": "target__deployment",
    "wave": "target__wave",
    "canary": "target__is_canary",
    "from_version": "target__from_version",
    "version_now": "target__deployment__version",
    "state": "target__state",
    "reason": "target__reason",
    "operation_id": "target__operation",
    "started_at": "target__operation__started_at",
    "finished_at": "target__finished_at",
}
OF_A_NOTICE = ("state", "sent_at", "recipients", "answer")


def download(campaign: Campaign, for_spreadsheets: bool = False) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, f"campaign-{campaign.pk}.csv")}
    # Without the mark, Excel garbles every name that is not ASCII. Scripts are better off without it.
    parts = chain(["\N{BYTE ORDER MARK}"] if for_spreadsheets else [], _parts(campaign))
    return StreamingHttpResponse(parts, content_type="text/csv; charset=utf-8", headers=headers)


def _parts(campaign: Campaign) -> Iterator[str]:
    yield csv_text([[*COLUMNS, *(f"notice_{kind}_{name}" for kind in NoticeKind for name in OF_A_NOTICE)]])
    affected = campaign.affected.order_by("pk").values("pk", *COLUMNS.values())
    last = 0
    # A query for each part: no cursor stays open while a slow client reads.
    while rows := list(affected.filter(pk__gt=last)[:ROWS_AT_ONCE]):
        theirs = campaign.notices.filter(team__in={row["team"] for row in rows}).order_by("pk")
        latest = {(n["team"], n["kind"]): n for n in theirs.values("team", "kind", *OF_A_NOTICE)}
        yield csv_text(_cells(row, latest) for row in rows)
        last = rows[-1]["pk"]


def _cells(row: dict[str, Any], notices: dict[Any, Any]) -> Iterator[object]:
    yield from (row[field] for field in COLUMNS.values())
    for kind in NoticeKind.values:
        notice = notices.get((row["team"], kind), {})
        for name in OF_A_NOTICE:
            yield ", ".join(notice.get(name, ())) if name == "recipients" else notice.get(name)
