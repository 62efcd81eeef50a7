from base64 import b64encode

import pytest

from controlplane.accounts.models import Event
from controlplane.accounts.services import invitations
from tests.support.rows.databases import make_database


@pytest.mark.parametrize(("query", "body"), [("", {"dry_run": True}), ("?dry_run=true", None)])
def test_a_delete_with_a_field_deletes_nothing(api_as, operator, team, owner, viewer, query, body):
    api = api_as(operator)
    invitation = invitations.invite(owner, team, "new@example.com", "member").invitation
    routes = [
        f"databases/{make_database(team).pk}/",
        "versions/6.0.12/",
        f"teams/{team.pk}/members/{viewer.pk}/",
        f"teams/{team.pk}/invitations/{invitation.pk}/",
    ]
    events = Event.objects.count()
    for route in routes:
        response = api.delete(f"/api/v1/{route}{query}", body)
        assert (response.status_code, response.json()["code"]) == (400, "unknown_field")
    assert Event.objects.count() == events
    assert [api.delete(f"/api/v1/{route}", {}).status_code for route in routes] == [202, 204, 204, 204]


@pytest.mark.parametrize(
    ("route", "content"),
    [
        ("databases/", b"p=abc"),
        ("databases/", b"p="),
        ("databases/", b"o=abc"),
        ("events/", b"p=0001-01-01T00:00%2B23:00"),
        ("plans/", b"p=abc"),
    ],
)
def test_a_cursor_that_no_page_gave_is_refused(api_as, viewer, route, content):
    response = api_as(viewer).get(f"/api/v1/{route}", {"cursor": b64encode(content).decode()})
    assert (response.status_code, response.json()["code"]) == (400, "invalid_cursor")
