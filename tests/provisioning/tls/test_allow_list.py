import pymongo
import pytest
from pymongo.errors import OperationFailure

from insights import activity
from insights.as_customer import as_customer
from tests.support.database_users import LOGIN_REFUSED, Users, refusal_of_write, tend_after
from tests.support.inside import sandbox_beside

pytestmark = pytest.mark.real
ELSEWHERE = "203.0.113.0/24"


def allow(api, database, *addresses):
    more = {"accept_disconnects": True}  # No worker runs here that could say who is connected.
    return api.put(
        f"/api/v1/databases/{database.pk}/allow-list/", {"addresses": addresses, **more}, format="json"
    )


def test_it_holds_for_every_user_now_and_later_but_not_for_pages_or_neighbours(
    api_as, member, outsider, other_team, live_database, live_data
):
    live_database.users.all().delete()
    api, users = api_as(member), Users(api_as(member), live_database)
    neighbour = Users(api_as(outsider), sandbox_beside(live_database, other_team))
    uris, theirs = [users.add("app")], neighbour.add("app")
    with pymongo.MongoClient(uris[0], appname="shop-web") as client:
        notes = client.get_default_database().notes
        notes.insert_one({})
        assert allow(api, live_database, ELSEWHERE, "127.0.0.1").status_code == 200
        notes.insert_one({})
        assert allow(api, live_database, ELSEWHERE).json()["is_applied"]
        with pytest.raises(OperationFailure):
            notes.insert_one({})
    uris += [users.add("reports"), users.post("app/rotate/", 200)["uri"]]
    made = live_data.command("usersInfo")["users"]
    tend_after(minutes=1)
    assert live_data.command("usersInfo")["users"] == made
    assert [*map(refusal_of_write, [*uris, theirs])] == [LOGIN_REFUSED] * 3 + [None]
    with as_customer(live_database, writes=True) as data:
        data.notes.insert_one({})
    assert activity.of(live_database).silent == []
    for everyone in (["0.0.0.0/0", "::/0"], []):
        assert allow(api, live_database, *everyone).status_code == 200
        assert [*map(refusal_of_write, uris)] == [None] * 3
    assert allow(api_as(outsider), neighbour.database, ELSEWHERE).status_code == 200
    assert [*map(refusal_of_write, [uris[0], theirs])] == [None, LOGIN_REFUSED]


def test_the_second_look_undoes_what_a_slow_attempt_did_afterwards(api_as, member, live_database, live_data):
    live_database.users.all().delete()
    uri = Users(api_as(member), live_database).add("app")
    tend_after(minutes=1)
    allow(api_as(member), live_database, ELSEWHERE)
    live_data.command("updateUser", "app", authenticationRestrictions=[])
    tend_after(minutes=2)
    assert refusal_of_write(uri) == LOGIN_REFUSED
    assert not live_database.users.exclude(check_at=None).exists()
