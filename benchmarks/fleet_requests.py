"""Times a seeded fleet's pages and routes, as an operator, who sees all of it, and as a customer."""

import time
from contextlib import contextmanager
from statistics import median, quantiles
from typing import NamedTuple

import httpx
from django.conf import settings
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from alerts.models import Alert, AlertChannel
from benchmarks.fleet_rows import VERSION, keep_fresh, vacuum
from controlplane.accounts.models import ApiToken
from controlplane.accounts.services.users import ensure_user
from fleet.campaigns import reconcile
from fleet.models import Campaign
from insights.console import history
from insights.console.queries import query_of
from provisioning.models import Database
from tests.support.waiting import until

ORDER = {"version": "8.0.23", "from_versions": [VERSION], "notice_hours": 48}
# Left out are those that ask a member, such as the console.
PAGES = """
/ /?page=90 /?q=shop /?q=no-such-name /?q=7.0 /databases/{database}/ /databases/{sandbox}/
/databases/{database}/admin/ /databases/{database}/backups/ /databases/{database}/members/
/databases/{database}/charts/ /databases/{database}/alerts/ /databases/{database}/users/
/databases/{sandbox}/admin/ /databases/{shared}/sandboxes/ /databases/new/ /databases/watch/
/databases/deleted/ /shared-deployments/ /operations/{operation}/ /activity/ /activity/?team={team}
/teams/ /teams/{team}/ /usage/ /usage/?q=no-such-name /usage/{team}/ /hosts/ /hosts/{host}/ /plans/
/versions/ /alerts/ /alerts/history/ /alerts/{alert}/ /alerts/deliveries/ /alerts/settings/
/campaigns/ /campaigns/new/ /campaigns/{campaign}/ /campaigns/{campaign}/notices/
/alerts/settings/{channel}/ /heroku/ /versions/7.0.34/ /allowed-options/ /tokens/
/databases/{database}/security/ /databases/{database}/backups/restore/
/fleet/ /fleet/?list=operations /fleet/?list=backups
"""
ROUTES = """
databases/ databases/?name=no-such-name databases/{database}/ databases/{sandbox}/ deployments/
deployments/?version=6.0.16 deployments/{deployment}/ operations/ operations/?state=failed
operations/{operation}/ backups/ events/ events/?kind=no.such.kind teams/ usage/ teams/{team}/usage/
hosts/ hosts/{host}/ shared-deployments/ plans/ versions/ alerts/ alerts/?state=firing deliveries/
campaigns/ campaigns/{campaign}/ campaigns/{campaign}/targets/ campaigns/{campaign}/notices/
campaigns/{campaign}/unreached/ alert-channels/ deliveries/?state=failed deliveries/?database={database}
deliveries/?channel={channel} heroku-resources/ hosts/{host}/members/ allowed-options/ release-feed/
shared-deployments/{shared_deployment}/sandboxes/ teams/{team}/usage/databases/
"""
# A customer's rows are few among many, so SQL finds them in another way.
CUSTOMERS_PAGES = """
/ /activity/ /teams/{team}/ /usage/ /alerts/ /alerts/history/ /alerts/deliveries/ /alerts/settings/
/databases/{database}/console/history/
"""
CUSTOMERS_ROUTES = """
me/ databases/ deployments/ operations/ backups/ events/ alerts/ alert-channels/ deliveries/ teams/
teams/{team}/members/ teams/{team}/invitations/ teams/{team}/service-accounts/
databases/{database}/backups/ databases/{database}/alert-rules/ databases/{database}/query-history/
"""


class Timing(NamedTuple):
    # In milliseconds. A p95 far above the median is a stall, and one near it is the route's own work.
    p95: float
    median: float
    queries: int


def measure(url, repeats):
    """The campaign's seconds, and each route's Timing."""
    with _clients(url, ensure_user("operator@example.com", operator=True)) as (client, inside):
        until(lambda: _answers(client))
        campaign, ids = _campaign(client)
        routes = _paths(PAGES, ROUTES)
        times = {route: _time(client, inside, route.format(**ids), repeats) for route in routes}
    with _clients(url, _customer(ids["database"])) as (client, inside):
        for route in _paths(CUSTOMERS_PAGES, CUSTOMERS_ROUTES):
            times[f"{route} as a customer"] = _time(client, inside, route.format(**ids), repeats)
    Campaign.objects.all().delete()
    return campaign, times


def _paths(pages, routes):
    return [*pages.split(), *(f"/api/v1/{route}" for route in routes.split())]


@contextmanager
def _clients(url, user):
    """One for the server, and one that counts queries in this process."""
    headers = {"Authorization": f"Bearer {ApiToken.objects.create(user=user, expiry=None, name='t')[1]}"}
    inside = Client(headers=headers | {"Host": "127.0.0.1"})
    inside.force_login(user)
    cookies = {settings.SESSION_COOKIE_NAME: inside.session.session_key}
    with httpx.Client(base_url=url, headers=headers, cookies=cookies, timeout=120, trust_env=False) as client:
        yield client, inside


def _customer(database_id):
    """The database's owner, with a full query history."""
    database = Database.objects.get(pk=database_id)
    owner = database.team.memberships.get(role="owner").user
    for number in range(history.MAX_QUERIES):
        typed = {"collection": "orders", "filter": f"{{total: {{$gt: {number}}}}}", "sort": "{created: -1}"}
        history.remember(owner, database, query_of(**typed), typed)
    return owner


def _answers(client):
    try:
        return client.get("/api/v1/plans/").raise_for_status()
    except httpx.TransportError:
        return None


def _campaign(client):
    keep_fresh()
    previews = [client.post("/api/v1/campaigns/", json=ORDER | {"dry_run": True}) for _ in range(3)]
    started = client.post("/api/v1/campaigns/", json=ORDER).raise_for_status()
    began = time.monotonic()
    # What the worker would do, up to the end of the notice period.
    while Campaign.objects.exclude(enrolled_up_to=None).exists():
        reconcile.tick_due()
    print(f"A worker lists the campaign's targets and notices in {time.monotonic() - began:.1f} s")
    vacuum()
    database = Database.objects.filter(plan__slug="production").latest("created_at")
    sandbox = Database.objects.sandboxes().latest("created_at")
    ids = {"database": database.pk, "deployment": database.deployment_id, "team": database.team_id}
    ids |= {"sandbox": sandbox.pk, "shared": sandbox.deployment.database.pk, "campaign": started.json()["id"]}
    ids |= {"operation": database.operations.first().pk, "host": database.deployment.members.first().host_id}
    ids |= {"shared_deployment": sandbox.deployment_id, "channel": AlertChannel.objects.get(team=None).pk}
    seconds = median(preview.raise_for_status().elapsed.total_seconds() for preview in previews)
    times = {"preview": seconds, "start": started.elapsed.total_seconds()}
    return times, ids | {"alert": Alert.objects.latest("created_at").pk}


def _time(client, inside, route, repeats):
    with CaptureQueriesContext(connection) as queries:
        inside.get(route)
    count = len(queries)
    client.get(route).raise_for_status()
    taken = [1000 * client.get(route).raise_for_status().elapsed.total_seconds() for _ in range(repeats)]
    return Timing(quantiles(taken, n=20, method="inclusive")[-1], median(taken), count)
