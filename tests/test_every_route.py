"""Every URL pattern, as another team and as nobody, so that a new one cannot forget its scope."""

import re
import uuid

import pytest
from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.urls import get_resolver
from django.utils import timezone

from alerts.models import Alert, Delivery
from fleet.models import Campaign, HerokuResource
from provisioning.models import Backup, Host
from tests.provisioning.rows import make_database, make_operation

METHODS = ("get", "post", "put", "patch", "delete")
ROUTES = sorted(
    {simplify_regex(regex) for _, regex, *_ in extract_views_from_urlpatterns(get_resolver().url_patterns)}
)
PUBLIC = (
    "/runbook/",
    "/accounts/",
    "/healthz",
    "/invitations/",
    "/api/v1/schema/",
    "/api/v1/docs/",
    "/alerts/count/",
)
# The catalogue is everyone's to read.
SHARED = ("/api/v1/versions/", "/api/v1/plans/", "/api/v1/allowed-options/")
REFUSED = (401, 403, 404, 405)


@pytest.fixture
def ids(scene, team, mailbox, heroku):
    """A row of the team, or of the fleet, for each word that an id follows."""
    channel, database = scene.mail(), make_database(team, name="hosted")
    scene.fire()
    operation = make_operation(database)
    about = {"team": team, "database": database, "operation": operation, "consistent_at": timezone.now()}
    backup = Backup.objects.create(state="good", is_replicated=True, version="7.0.34", **about)
    add_on = HerokuResource.objects.create(pk=uuid.uuid4(), database=database)
    return {
        "databases": database.pk,
        "deployments": database.deployment_id,
        "shared-deployments": database.deployment_id,
        "operations": operation.pk,
        "backups": backup.pk,
        "teams": team.pk,
        "usage": team.pk,
        "alerts": Alert.objects.get().pk,
        "settings": channel.pk,
        "alert-channels": channel.pk,
        "deliveries": Delivery.objects.get().pk,
        "campaigns": Campaign.objects.create(version="8.0.23", from_versions=[], notice_hours=0).pk,
        "hosts": Host.objects.first().pk,
        **dict.fromkeys(("heroku", "heroku-resources", "resources"), add_on.pk),
        "versions": "7.0.34",
        "plans": "single",
        "allowed-options": "notablescan",
        "tokens": "1",
        "new": "none",
    }


def filled(route, ids):
    route = re.sub(r"([\w-]+)/<[^>]+>", lambda match: f"{match[1]}/{ids[match[1]]}", route, count=1)
    return re.sub(r"<[^>]+>", "1", re.sub(r"<uuid:[^>]+>", str(ids["databases"]), route))


def answers(routes, ids, api, browser):
    for route in routes:
        for method in METHODS if route.startswith("/api/") else METHODS[:2]:
            response = getattr(api if route.startswith("/api/") else browser, method)(filled(route, ids))
            is_sent_to_login = response.get("Location", "").startswith("/accounts/login/")
            if response.status_code not in REFUSED and not is_sent_to_login:
                yield method, route, response.status_code


def test_nobody_gets_in(ids, api_as, browse_as):
    private = [route for route in ROUTES if not route.startswith(PUBLIC)]
    assert len(private) > 200
    assert list(answers(private, ids, api_as(None), browse_as(None))) == []


def test_another_team_reaches_no_row(ids, outsider, api_as, browse_as):
    of_rows = [route for route in ROUTES if "<" in route and not route.startswith(PUBLIC)]
    let_in = answers(of_rows, ids, api_as(outsider), browse_as(outsider))
    assert [answer for answer in let_in if not (answer[0] == "get" and answer[1].startswith(SHARED))] == []


def test_someone_from_heroku_reaches_no_row_of_another_customer(ids, add_ons):
    visitor = add_ons.signed_on(add_ons.provisioned())
    pages = [route for route in ROUTES if "<" in route and not route.startswith(("/api/", *PUBLIC))]
    assert list(answers(pages, ids, None, visitor)) == []
    routes = [route for route in ROUTES if route.startswith("/api/") and not route.startswith(PUBLIC)]
    assert list(answers(routes, ids, visitor, None)) == []


def test_the_same_ids_do_open_rows_for_the_team(ids, owner, api_as, browse_as):
    details = [route for route in ROUTES if re.fullmatch(r"/api/v1/[\w-]+/<[^>]+>/", route)]
    opened = [route for route in details if api_as(owner).get(filled(route, ids)).status_code == 200]
    assert len(opened) >= 9
