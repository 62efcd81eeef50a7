"""An add-on's team has no owner here. Its notices go to those who own the app at Heroku."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from django.db.models import QuerySet

from controlplane.accounts.addresses import clean_address
from controlplane.refusals import Refusal
from fleet.heroku.client import Hold
from fleet.heroku.platform import CallFailed, text_at
from fleet.models import HerokuResource

MOST = 20


def reachable() -> QuerySet[HerokuResource]:
    return HerokuResource.objects.exclude(contacts=[])


def ask(hold: Hold) -> list[str]:
    """The app's owner or, if that is a team, its admins. Whoever signs on need be neither."""
    app_id = text_at(hold.call("Reading the add-on", "GET", hold.path), "app", "id")
    app = hold.call("Reading the app", "GET", f"/apps/{quote(app_id, safe='')}")
    team = text_at(app, "team", "id")
    admins = sorted(set(_addresses(_admins(hold, team)))) if team else []
    return admins[:MOST] or list(_addresses([text_at(app, "owner", "email")]))


def _admins(hold: Hold, team: str) -> list[str]:
    try:
        members = hold.read_all("Reading the team", f"/teams/{quote(team, safe='')}/members")
    except CallFailed as failure:
        if failure.may_pass:
            raise
        return []
    return [text_at(member, "email") for member in members if text_at(member, "role") in ("admin", "owner")]


def _addresses(texts: list[str]) -> Iterator[str]:
    for text in texts:
        with suppress(Refusal):
            yield clean_address(text)
