"""Databases that are deleted automatically. tests/provisioning/pausing has one expire in a real stack."""

from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from provisioning.databases import lifetimes
from provisioning.hosts import after_restore
from provisioning.models import Database, Deployment, Operation
from tests.support.engine import later
from tests.support.rows.databases import make_database
from tests.support.rows.pages import words

HOUR = 3600


@pytest.fixture
def database(team):
    database = make_database(team)
    lifetimes.start(None, database, 60)
    return database


@pytest.fixture
def patch(api_as, database):
    def send(user, minutes):
        body = {"expires_in_minutes": minutes}
        return api_as(user).patch(f"/api/v1/databases/{database.pk}/", body, format="json")

    return send


def deletes_after(seconds):
    with later(seconds):
        lifetimes.delete_expired()
    return Operation.objects.filter(kind="delete").count()


def minutes_left(shown):
    return round((datetime.fromisoformat(shown["expires_at"]) - timezone.now()).total_seconds() / 60)


@pytest.mark.parametrize("plan", ["single", "sandbox"])
def test_a_member_creates_one_that_is_deleted_once_on_time(plan, api_as, member, host_row):
    api, body = api_as(member), {"name": "ci", "plan": plan, "expires_in_minutes": 30}
    route = f"/api/v1/databases/{api.post('/api/v1/databases/', body, format='json').json()['database']}/"
    assert minutes_left(api.get(route).json()) == 30
    assert [deletes_after(minutes * 60) for minutes in (29, 31, 200)] == [0, 1, 1]
    assert api.get(route).json()["state"] == "deleting"
    assert "which expired at" in Operation.objects.get(kind="delete").title


@pytest.mark.parametrize("minutes", [0, -5, 10**20, 1.5, "soon", "", True, [1]])
def test_a_bad_time_is_refused_and_makes_nothing(minutes, api_as, member, host_row):
    body = {"name": "ci", "plan": "single", "expires_in_minutes": minutes}
    response = api_as(member).post("/api/v1/databases/", body, format="json")
    assert (response.status_code, "expires_in_minutes" in response.text) == (400, True)
    assert not Database.objects.exists()


def test_a_member_extends_it_or_removes_it(patch, member):
    assert minutes_left(patch(member, 120).json()) == 120
    assert deletes_after(1.5 * HOUR) == 0
    assert patch(member, None).json()["expires_at"] is None
    assert deletes_after(100 * HOUR) == 0


def test_only_an_owner_brings_a_deletion_nearer(patch, member, owner):
    assert patch(member, 1).status_code == 403
    patch(member, None)
    assert patch(member, 500).status_code == 403
    assert minutes_left(patch(owner, 1).json()) == 1


def test_it_is_too_late_once_the_delete_has_begun(patch, owner):
    deletes_after(2 * HOUR)
    assert "already being deleted" in patch(owner, None).json()["detail"]


def test_a_delete_that_failed_is_tried_again_an_hour_later(database):
    deletes_after(2 * HOUR)
    Operation.objects.update(state="failed", finished_at=timezone.now() + timedelta(hours=2))
    Deployment.objects.update(state="ready")
    assert [deletes_after(hours * HOUR) for hours in (2.5, 3.1)] == [1, 2]


@pytest.mark.parametrize(
    ("fields", "code"), [({"is_shared": True}, "shared_deployment"), ({"managed": False}, "not_managed")]
)
def test_what_is_not_the_teams_to_delete_cannot_expire(fields, code, patch, owner):
    Deployment.objects.update(**fields)
    assert patch(owner, 5).json()["code"] == code


def test_a_restored_control_plane_waits_a_week(database):
    assert "automatic deletion of 1 database" in " ".join(after_restore.cancel_stale_work())
    assert [deletes_after(days * 24 * HOUR) for days in (6, 8)] == [0, 1]


def test_the_pages_show_it_and_change_it(browse_as, member, host_row):
    browser = browse_as(member)
    browser.post("/databases/new/", {"name": "ci", "plan": "single", "expires_in_minutes": "8 hours"})
    database = Database.objects.get()
    page, at = f"/databases/{database.pk}/", f"{database.expires_at:%Y-%m-%d %H:%M} UTC"
    assert f"Will be deleted at {at}" in words(browser.get(page))
    assert "Will be deleted 7 hours" in words(browser.get("/"))
    # Whoever means days must not lose the database in minutes.
    assert "Add the unit" in words(browser.post(f"{page}admin/lifetime/", {"expires_in_minutes": "7"}))
    assert browser.post(f"{page}admin/lifetime/", {"expires_in_minutes": "1h"}).status_code == 403
    assert "is not a length of time" in words(
        browser.post(f"{page}admin/lifetime/", {"expires_in_minutes": "x"})
    )
    browser.get(f"{page}admin/lifetime/")
    assert at in words(browser.get(f"{page}admin/"))
    browser.post(f"{page}admin/lifetime/", {"expires_in_minutes": "never"})
    assert "Will be deleted" not in words(browser.get(page))
