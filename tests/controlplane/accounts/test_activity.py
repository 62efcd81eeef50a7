from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controlplane.accounts.models import Event

DATABASE, OPERATION = uuid4(), uuid4()


@pytest.fixture
def events(team, other_team, owner, viewer):
    Event.objects.create(message="Fleet.")
    Event.objects.create(message="Private.", actor=viewer)
    Event.objects.create(message="Foreign.", team=other_team, actor=viewer)
    Event.objects.create(message="Automatic.", team=team)
    Event.objects.create(
        message="Restarted.", team=team, actor=owner, database_id=DATABASE, operation_id=OPERATION
    )


def messages_for(api, browser, query=""):
    listed = [event["message"] for event in api.get(f"/api/v1/events/{query}").json()["results"]]
    assert listed == [event.message for event in browser.get(f"/activity/{query}").context["page"]]
    return listed


@pytest.mark.parametrize(
    ("who", "seen"),
    [
        ("owner", ["Restarted.", "Automatic."]),
        ("viewer", ["Restarted.", "Automatic.", "Private."]),
        ("outsider", ["Foreign."]),
        ("operator", ["Restarted.", "Automatic.", "Foreign.", "Private.", "Fleet."]),
    ],
)
def test_each_sees_their_teams_events_and_their_own(request, api_as, browse_as, events, who, seen):
    user = request.getfixturevalue(who)
    assert messages_for(api_as(user), browse_as(user)) == seen


def test_filters_narrow_and_never_widen(api_as, browse_as, events, viewer, team, other_team):
    clients = api_as(viewer), browse_as(viewer)
    assert messages_for(*clients, f"?database={DATABASE}") == ["Restarted."]
    assert messages_for(*clients, f"?team={team.pk}") == ["Restarted.", "Automatic."]
    assert messages_for(*clients, f"?team={other_team.pk}") == []


def test_a_filter_that_is_no_id_is_refused(api_as, browse_as, viewer):
    assert api_as(viewer).get("/api/v1/events/?database=shop").status_code == 400
    assert browse_as(viewer).get("/activity/?database=shop").status_code == 404


def test_an_event_says_who_and_leads_to_its_subjects(api_as, browse_as, events, viewer, owner):
    page = browse_as(viewer).get("/activity/").text
    for text in (owner.email, f'href="/databases/{DATABASE}/"', f'href="/operations/{OPERATION}/"'):
        assert text in page
    first, second, _ = api_as(viewer).get("/api/v1/events/").json()["results"]
    assert (first["actor"], first["database"], second["actor"]) == (owner.email, str(DATABASE), None)


def test_paging_keeps_the_filter_and_loses_nothing(api_as, browse_as, owner, team):
    now = timezone.now()
    Event.objects.bulk_create(Event(team=team, message=str(number), created_at=now) for number in range(60))
    page = browse_as(owner).get(f"/activity/?team={team.pk}")
    assert f"?team={team.pk}&amp;page=2" in page.text
    api = api_as(owner)
    first = api.get("/api/v1/events/").json()
    listed = first["results"] + api.get(first["next"]).json()["results"]
    assert [int(event["message"]) for event in listed] == list(reversed(range(60)))


def test_more_events_take_no_more_queries(api_as, browse_as, events, owner, team):
    clients = api_as(owner), browse_as(owner)

    def queries():
        with CaptureQueriesContext(connection) as captured:
            messages_for(*clients)
        return len(captured)

    few = queries()
    Event.objects.bulk_create(Event(team=team, actor=owner, message="More.") for _ in range(20))
    assert queries() == few
