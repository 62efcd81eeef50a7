"""Pages and the API say that a version has an update, or is past its end of life."""

from datetime import date

import pytest

from provisioning.catalogue.version_edits import add_version
from provisioning.domain import lifecycle
from tests.support.rows.pages import make_database, url, words


def support(row):
    return row["update_available"], row["end_of_life"], row["is_end_of_life"]


def test_only_a_newer_stable_patch_is_an_update(database, operator, owner, viewer, api_as, browse_as):
    api, routes = api_as(viewer), [f"databases/{database.pk}", f"deployments/{database.deployment_id}"]
    add_version(operator, "7.0.9")
    add_version(operator, "7.0.101", channel="experimental")
    add_version(operator, "7.0.102", channel="withdrawn")
    assert "Update available" not in words(browse_as(owner).get(url("databases")))
    add_version(operator, "7.0.100")
    for route in (*routes, "versions/7.0.34"):
        assert support(api.get(f"/api/v1/{route}/").json()) == ("7.0.100", "2027-08-31", False)
    assert "7.0.34 Update available" in words(browse_as(owner).get(url("databases")))
    overview = f"/databases/{database.pk}/"
    assert "change-version/?version=7.0.100" in browse_as(owner).get(overview).text
    assert "Update available: 7.0.100" in (seen := words(browse_as(viewer).get(overview)))
    assert "Review the update" not in seen


@pytest.mark.parametrize(("day", "has_ended"), [(date(2027, 8, 31), False), (date(2027, 9, 1), True)])
def test_a_series_ends_after_its_last_day(database, owner, browse_as, monkeypatch, day, has_ended):
    monkeypatch.setattr(lifecycle, "today", lambda: day)
    for page in (url("databases"), f"/databases/{database.pk}/"):
        assert ("End of life" in words(browse_as(owner).get(page))) == has_ended


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("", (None, None, False)),
        ("4.4.29", (None, "2024-02-29", True)),
        ("6.0.12-9", ("6.0.16", "2025-07-31", True)),
        ("8.0.23-rc1", ("8.0.23", "2029-10-31", False)),
        ("12.0.0", (None, None, False)),
    ],
)
def test_whatever_a_watched_server_reports_is_judged(team, owner, api_as, version, expected):
    database = make_database(team, version=version, managed=False)
    assert support(api_as(owner).get(f"/api/v1/databases/{database.pk}/").json()) == expected
