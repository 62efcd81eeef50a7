import pytest

from controlplane.accounts.models import Event
from controlplane.accounts.services import invitations
from tests.provisioning.rows import make_database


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
