"""Times a seeded fleet's pages and routes, as an operator, who sees all of it."""

import time
from statistics import median, quantiles

import httpx
from django.conf import settings
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from alerts.models import Alert
from benchmarks.fleet_rows import VERSION, keep_fresh, vacuum
from controlplane.accounts.models import ApiToken
from controlplane.accounts.services.users import ensure_user
from fleet.campaigns import reconcile
from fleet.models import Campaign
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
"""
ROUTES = """
databases/ databases/?name=no-such-name databases/{database}/ databases/{sandbox}/ deployments/
deployments/?version=6.0.16 deployments/{deployment}/ operations/ operations/?state=failed
operations/{operation}/ backups/ events/ events/?kind=no.such.kind teams/ usage/ teams/{team}/usage/
hosts/ hosts/{host}/ shared-deployments/ plans/ versions/ alerts/ alerts/?state=firing deliveries/
campaigns/ campaigns/{campaign}/ campaigns/{campaign}/targets/ campaigns/{campaign}/notices/
campaigns/{campaign}/unreached/
"""


def measure(url, repeats):
    """The campaign's seconds, and each route's p95 in milliseconds with its number of queries."""
    operator = ensure_user("operator@example.com", operator=True)
    headers = {"Authorization": f"Bearer {ApiToken.objects.create(user=operator, expiry=None, name='t')[1]}"}
    inside = Client(headers=headers | {"Host": "127.0.0.1"})
    inside.force_login(operator)
    cookies = {settings.SESSION_COOKIE_NAME: inside.session.session_key}
    with httpx.Client(base_url=url, headers=headers, cookies=cookies, timeout=120, trust_env=False) as client:
        until(lambda: _answers(client))
        campaign, ids = _campaign(client)
        routes = [*PAGES.split(), *(f"/api/v1/{route}" for route in ROUTES.split())]
        times = {route: _time(client, inside, route.format(**ids), repeats) for route in routes}
    Campaign.objects.all().delete()
    return campaign, times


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
    seconds = median(preview.raise_for_status().elapsed.total_seconds() for preview in previews)
    times = {"preview": seconds, "start": started.elapsed.total_seconds()}
    return times, ids | {"alert": Alert.objects.latest("created_at").pk}


def _time(client, inside, route, repeats):
    with CaptureQueriesContext(connection) as queries:
        inside.get(route)
    count = len(queries)
    client.get(route).raise_for_status()
    taken = [1000 * client.get(route).raise_for_status().elapsed.total_seconds() for _ in range(repeats)]
    return quantiles(taken, n=20, method="inclusive")[-1], count
