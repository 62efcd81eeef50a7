"""A member's log for pages and the API, on whichever host it is."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from django.conf import settings
from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from controlplane.pool import DOWNLOAD, LOG, take_slot
from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare
from insights.logs.files import Position
from insights.logs.filters import Filter
from insights.logs.pages import LogRange, Page, read_page
from insights.logs.privacy import Audience, Sandbox
from provisioning.domain.cluster import CONFIG
from provisioning.domain.observation import MemberRole
from provisioning.domain.text import listed
from provisioning.models import Database, Host, Member
from provisioning.runtime import readiness
from provisioning.runtime.host_rpc import call_host
from provisioning.runtime.members import mongod_of

HOST_ANSWER_SECONDS = 8
# Then its size ends a page.
DOWNLOAD_LINES = 100_000


def members_of(database: Database) -> list[Member]:
    readiness.require_managed(database.deployment, "Changeover cannot read its logs")
    found = list(database.deployment.members.exclude(host=None).select_related("host"))
    if not found:
        raise Conflict("not_ready", "The database has no member yet, and so no log.")
    return found


def choose_member(members: Sequence[Member], typed: str) -> Member:
    """Return the member with that number or address; by default the primary."""
    if not (name := bare(typed).lower()):
        primaries = (m for m in members if m.role == MemberRole.PRIMARY and m.part != CONFIG)
        return next(primaries, members[0])
    for member in members:
        if name in (str(member.number), member.address.lower()):
            return member
    known = listed([f"{member.number} ({member.address or 'no address yet'})" for member in members])
    raise Refusal("unknown_member", f"There is no such member. There are: {known}.", field="member")


def position(typed: str, field: str) -> str:
    if (text := bare(typed)) and not Position.parse(text):
        cause = "This is not a position in a log. Follow the links of an earlier answer."
        raise Refusal("invalid_cursor", cause, field=field)
    return text


def read_log(database: Database, member: Member, stretch: LogRange, wanted: Filter) -> Page:
    take_slot(database.team_id, LOG)
    if member.host and member.host_id != settings.HOST_ID:
        return _ask(member.host, database, member, stretch, wanted)
    return _read_here(database, member, stretch, wanted)


def download(database: Database, member: Member, wanted: Filter) -> StreamingHttpResponse:
    """Stream the log as far as it goes now, oldest first. An error after the first page ends the transfer."""
    take_slot(database.team_id, DOWNLOAD)
    stretch = LogRange(oldest_first=True, limit=DOWNLOAD_LINES)
    first = read_log(database, member, stretch, wanted)

    def chunks(page: Page) -> Iterator[str]:
        while True:
            yield "".join(f"{text}\n" for _, text in page.lines)
            if not page.rest:
                return
            rest = replace(stretch, after=page.rest, before=first.end)
            page = read_log(database, member, rest, wanted)

    name = f"{slugify(database.name) or 'database'}-{member.number}-{timezone.now():%Y%m%d-%H%M%S}.log"
    response = StreamingHttpResponse(chunks(first), content_type="text/plain; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    response["Cache-Control"] = "no-store"
    return response


def answer(database_id: str, member_id: str, stretch: dict[str, Any], wanted: dict[str, Any]) -> dict:
    """Answer `_ask` on the member's host. Only what the team may see is sent."""
    database = Database.objects.select_related("deployment").filter(pk=database_id).first()
    member = database.deployment.members.filter(pk=member_id).first() if database else None
    if not (database and member):
        return {"trouble": "The member has been removed."}
    try:
        return asdict(_read_here(database, member, LogRange(**stretch), Filter(**wanted)))
    except Conflict as refusal:
        return {"trouble": str(refusal)}


def _read_here(database: Database, member: Member, stretch: LogRange, wanted: Filter) -> Page:
    secrets = (database.deployment.key, *database.users.values_list("password", flat=True))
    sandbox = Sandbox(database.namespace, database.created_at) if database.is_sandbox else None
    try:
        return read_page(mongod_of(member).log, stretch, wanted, Audience(secrets, sandbox))
    except OSError as error:
        raise Conflict("log_unreadable", f"The log of {member} cannot be read: {error.strerror}.") from error


def _ask(host: Host, database: Database, member: Member, stretch: LogRange, wanted: Filter) -> Page:
    question = (str(database.pk), str(member.pk), asdict(stretch), asdict(wanted))
    if not (answered := call_host(host, "insights.tasks.read_log", *question, seconds=HOST_ANSWER_SECONDS)):
        cause = f"The host of {member} does not answer, and its log is kept there. Try again later."
        raise Conflict("host_silent", cause)
    if "trouble" in answered:
        raise Conflict("log_unreadable", answered["trouble"])
    return Page([(place, text) for place, text in answered["lines"]], answered["rest"], answered["end"])
