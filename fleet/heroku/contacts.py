"""Finds who owns an app at Heroku. They get the notices, since an add-on's team has no owner here."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from django.db.models import QuerySet

from controlplane.accounts.addresses import clean_address
from controlplane.refusals import Refusal
from fleet.heroku.client import ResourceClient
from fleet.heroku.platform import CallFailed, text_at
from fleet.models import HerokuResource

MAX_CONTACTS = 20


def reachable() -> QuerySet[HerokuResource]:
    return HerokuResource.objects.exclude(contacts=[])


def fetch(client: ResourceClient) -> list[str]:
    """Fetches the address of the app's owner or, for a team's app, its admins. Sign-ons do not show these."""
    app_id = text_at(client.call("Reading the add-on", "GET", client.path), "app", "id")
    app = client.call("Reading the app", "GET", f"/apps/{quote(app_id, safe='')}")
    team = text_at(app, "team", "id")
    admins = sorted(set(_addresses(_admins(client, team)))) if team else []
    return admins[:MAX_CONTACTS] or list(_addresses([text_at(app, "owner", "email")]))


def _admins(client: ResourceClient, team: str) -> list[str]:
    try:
        members = client.read_all("Reading the team", f"/teams/{quote(team, safe='')}/members")
    except CallFailed as failure:
        if failure.may_pass:
            raise
        return []
    return [text_at(member, "email") for member in members if text_at(member, "role") in ("admin", "owner")]


def _addresses(texts: list[str]) -> Iterator[str]:
    for text in texts:
        with suppress(Refusal):
            yield clean_address(text)
