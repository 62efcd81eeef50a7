import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controlplane.accounts.models import Membership, Role
from provisioning.models import Database, Operation, Version
from tests.support.accounts import make_user
from tests.support.rows.pages import PASSWORD, make_database, make_operation, url, words

ORDER = {"name": "My shop", "plan": "production", "version": "7.0.34", "once": "a"}


def test_the_list_holds_the_teams_live_databases_and_the_fleet_for_an_operator(
    browse_as, team, viewer, member, owner, outsider, operator, database, other_team
):
    make_database(other_team, "theirs")
    Database.objects.filter(pk=make_database(team, "gone").pk).update(deleted_at=timezone.now())
    for user in (viewer, member, owner):
        listed = words(browse_as(user).get(url("databases")))
        assert "shop Ready Production 7.0.34" in listed
        assert "theirs" not in listed
        assert "gone" not in listed
    assert "shop" not in words(browse_as(outsider).get(url("databases")))
    fleet = words(browse_as(operator).get(url("databases")))
    assert "shop Acme Ready" in fleet
    assert "theirs Globex Ready" in fleet


def test_an_empty_list_says_what_each_user_can_do(browse_as, member, viewer):
    for way_in in ("Create a database", "Migrate a database", "Try the demo"):
        assert way_in in words(browse_as(member).get(url("databases")))
        assert way_in not in words(browse_as(viewer).get(url("databases")))
    member.memberships.all().delete()
    assert "Create a team" in words(browse_as(member).get(url("databases")))


def test_the_list_is_paged_and_its_queries_do_not_grow(browse_as, operator, team, other_team, database):
    client = browse_as(operator)

    def queries():
        with CaptureQueriesContext(connection) as captured:
            client.get(url("databases"))
        return len(captured)

    with_one = queries()
    for number in range(50):
        make_operation(make_database(other_team, f"db-{number:02}", ("standalone",)))
    assert queries() == with_one
    assert "shop" not in words(client.get(url("databases")))
    assert "shop" in words(client.get(url("databases"), {"page": 2}))
    found = words(client.get(url("databases"), {"q": ' "ACME" '}))
    assert "shop" in found
    assert "db-00" not in found


@pytest.mark.parametrize(
    ("roles", "state", "shown"),
    [
        (("primary", "secondary", "down"), "ready", "1 of 3 members down"),
        (("secondary", "down", "down"), "ready", "No primary"),
        (("down",), "ready", "Down"),
        (("starting",), "creating", "Creating"),
        (("down",), "failed", "Could not be created"),
    ],
)
def test_a_database_in_trouble_is_not_called_ready(roles, state, shown, browse_as, viewer, team):
    make_database(team, roles=roles, state=state)
    assert f"shop {shown} " in words(browse_as(viewer).get(url("databases")))


def test_a_form_that_is_sent_twice_creates_one_database(browse_as, member, host_row):
    client = browse_as(member)
    first, second = (client.post(url("new_database"), ORDER) for _ in range(2))
    assert first.url == second.url == url("operation", Operation.objects.get())
    database = Database.objects.get()
    assert (database.name, database.deployment.version) == ("My shop", "7.0.34")


def test_the_same_form_edited_and_sent_again_is_a_new_request(browse_as, owner, host_row):
    for name in ("one", "two"):
        browse_as(owner).post(url("new_database"), ORDER | {"name": name})
    assert Database.objects.count() == 2


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        ({"name": " shop "}, "name", "already has a database named shop"),
        ({"name": "x" * 65}, "name", "1 to 64 characters"),
        ({"version": "5.0.1"}, "version", "no version 5.0.1"),
        ({"plan": "huge"}, "plan", "no plan 'huge'"),
    ],
)
def test_a_refusal_stands_at_its_field_and_keeps_what_was_typed(
    change, field, cause, browse_as, owner, host_row, database
):
    order = ORDER | {"plan": "large"} | change
    response = browse_as(owner).post(url("new_database"), order)
    assert list(response.context["form"].errors) == [field]
    assert cause in words(response)
    assert f'value="{order["name"]}"' in response.text
    assert field == "plan" or 'value="large" required checked' in response.text
    assert field == "version" or 'value="7.0.34" selected' in response.text


def test_a_team_is_asked_for_only_among_several_and_must_be_ones_own(
    browse_as, member, viewer, outsider, team, other_team, host_row
):
    assert 'name="team"' not in browse_as(member).get(url("new_database")).text
    assert browse_as(viewer).get(url("new_database")).status_code == 403
    assert browse_as(viewer).post(url("new_database"), ORDER).status_code == 403
    browse_as(outsider).post(url("new_database"), ORDER | {"team": team.pk})
    assert not team.databases.exists()

    both = make_user("both@example.com", team, Role.MEMBER)
    Membership.objects.create(user=both, team=other_team, role=Role.MEMBER)
    client = browse_as(both)
    assert client.post(url("new_database"), ORDER).context["form"].errors == {"team": ["Choose a team."]}
    assert client.post(url("new_database"), ORDER | {"team": "0" * 32}).status_code == 404
    client.post(url("new_database"), ORDER | {"team": team.pk})
    assert team.databases.count() == 1


def test_versions_come_with_their_channel_and_warning(browse_as, owner):
    Version.objects.filter(version="8.3.7").update(channel="experimental")
    Version.objects.filter(version="6.0.12").update(channel="withdrawn")
    offered = words(browse_as(owner).get(url("new_database")))
    assert "8.3.7 (experimental) 8.0.23 (stable, default)" in offered
    assert "MongoDB 6.0.16: This build has known security holes" in offered
    assert "6.0.12" not in offered


def test_the_password_is_masked_never_cached_and_kept_from_viewers(browse_as, member, viewer, database):
    response = browse_as(member).get(url("database", database))
    assert "mongodb://app:••••••••@db0.invalid:27017,db1" in words(response)
    assert PASSWORD not in words(response)
    assert f'data-full="mongodb://app:{PASSWORD}@' in response.text
    assert "no-store" in response["Cache-Control"]
    for headers in ({}, {"HX-Request": "true"}):
        assert "mongodb://" not in browse_as(viewer).get(url("database", database), headers=headers).text


def test_the_overview_shows_members_work_and_a_withdrawn_version(browse_as, viewer, database):
    Version.objects.filter(version="7.0.34").update(channel="withdrawn", warning="It loses data.")
    database.deployment.members.filter(number=1).update(
        role="down", planned_restart_at=timezone.now(), wanted_version="8.0.23"
    )
    database.deployment.members.filter(number=2).update(role="down", config={"secondaryDelaySecs": 600})
    make_operation(database)
    shown = words(browse_as(viewer).get(url("database", database)))
    assert "Running: Change shop from 7.0.34 to 8.0.23" in shown
    assert "MongoDB 7.0.34 is withdrawn. It loses data." in shown
    assert "db1.invalid:27017 Restarting 7.0.34 going to 8.0.23" in shown
    assert "db2.invalid:27017 Delayed by 10 min, no vote Down" in shown


def test_a_watched_database_can_only_be_forgotten(browse_as, owner, team):
    database, client = make_database(team, managed=False, version="4.4.29", fcv=""), browse_as(owner)
    assert "mongodb://" not in client.get(url("database", database)).text
    admin = client.get(url("admin", database))
    assert admin.text.partition("<main")[2].count("<form") == 1
    assert "only watched" in words(client.post(url("restart", database)))
    assert not Operation.objects.exists()
    client.post(url("delete", database))
    assert Operation.objects.get().title == "Stop watching shop"


def test_a_link_to_a_deleted_database_leads_to_its_deletion(browse_as, viewer, database):
    deletion = make_operation(database, "delete", "succeeded")
    Database.objects.update(deleted_at=timezone.now())
    client = browse_as(viewer)
    assert client.get(url("database", database)).url == url("operation", deletion)
    assert client.get(url("database", database), headers={"HX-Request": "true"})["HX-Refresh"] == "true"
    assert url("admin", database) not in client.get(url("operation", deletion)).text


def test_a_search_ignores_case_and_has_no_wildcards(browse_as, team, member):
    for name in ("100% Shop_1", "shopx1", "back\\slash"):
        make_database(team, name)
    pages = [browse_as(member).get(url("databases"), {"q": typed}) for typed in ("%", "SHOP_", "\\", "hoP")]
    assert [len(page.context["page"]) for page in pages] == [1, 1, 1, 2]
