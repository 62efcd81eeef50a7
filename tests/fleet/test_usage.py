from datetime import UTC, datetime

import pytest
from django.urls import reverse

from controlplane.accounts.models import Team
from fleet import usage
from fleet.rules.cost import Month
from provisioning.catalogue import plan_edits
from provisioning.models import Database, Plan, StoragePeak
from provisioning.resizing.workflows import switch_plan
from tests.support.rows.databases import make_database, make_operation
from tests.support.rows.pages import words

GB = 2**30


@pytest.fixture
def on(time_machine):
    """Goes to a midnight of June, which has 30 days."""

    def go(day, month=6):
        time_machine.move_to(datetime(2027, month, day, tzinfo=UTC), tick=False)
        return datetime.now(UTC)

    go(1)
    return go


@pytest.fixture
def cost(api_as, viewer, team):
    def read(**query):
        answer = api_as(viewer).get(f"/api/v1/teams/{team.pk}/usage/", query).json()
        return answer["cost"], answer["expected_cost"]

    return read


def test_a_month_is_prorated_over_creation_a_change_of_plan_and_deletion(on, team, cost, api_as, viewer):
    on(4)
    database = make_database(team)
    on(10)
    assert cost() == ("20.00", "90.00")
    switch_plan(database, Plan.objects.get(slug="large"))
    on(13)
    assert cost() == ("70.00", "370.00")
    Database.objects.update(deleted_at=on(16))
    on(2, month=7)
    assert [cost(month=month)[0] for month in ("2027-05", "2027-06", "")] == ["0.00", "120.00", "0.00"]
    [row] = api_as(viewer).get(f"/api/v1/teams/{team.pk}/usage/databases/?month=2027-06").json()["results"]
    assert [(line["plan"], line["plan_cost"]) for line in row["lines"]] == [
        ("production", "20.00"),
        ("large", "100.00"),
    ]


def test_a_new_price_holds_from_its_edit_on_even_if_it_is_nothing(on, team, cost, operator):
    make_database(team)
    on(16)
    plan_edits.edit_plan(operator, "production", price=0, price_per_extra_gb=0)
    on(1, month=7)
    assert cost(month="2027-06") == ("50.00", "50.00")


def test_extra_storage_is_charged_by_each_days_peak(on, team, cost, django_assert_num_queries):
    make_database(team)
    for day, sizes in {1: [4], 2: [7, 10, 5], 3: [7]}.items():
        on(day)
        for size in sizes:
            Database.objects.update(stored_bytes=size * GB)
            usage.record_storage_peaks()
    with django_assert_num_queries(1):
        usage.record_storage_peaks()
    assert [peak.stored_bytes / GB for peak in StoragePeak.objects.order_by("day")] == [10, 7]
    on(4)
    # $10 for the plan, and 6 + 3 GB-days at $25 a month. 3 GB more are expected on each of 27 days.
    assert cost() == ("17.50", "175.00")


def test_what_was_never_served_or_is_not_hosted_costs_nothing(on, team, cost):
    make_operation(make_database(team, "failed", "failed"), "create", state="failed")
    Database.objects.filter(pk=make_database(team, "rehearsal").pk).update(is_scratch=True)
    Database.objects.filter(pk=make_database(team, "watched").pk).update(plan=None)
    on(20)
    assert cost() == ("0.00", "0.00")


def test_pages_show_a_team_its_own_usage_and_operators_all(
    on, team, viewer, outsider, operator, browse_as, api_as
):
    make_database(team, "<b>shop")
    on(16)
    page, own = f"/usage/{team.pk}/", browse_as(viewer)
    shown = words(own.get("/usage/"))
    assert "Cost so far $50.00 Expected by the month's end $100.00 Databases now 1 of 100" in shown
    assert "<b>shop 0 KB of 4 GB Production at $100, 2027-06-01 00:00 UTC to" in shown
    assert "to 2027-06-16 00:00 UTC: $50.00" in shown
    assert "Give a month as YYYY-MM, no later than 2027-06" in own.get(page, {"month": "soon"}).text
    assert own.post(page, {"database_limit": 7}).status_code == 403
    assert browse_as(outsider).get(page).status_code == 404
    for route in ("usage", "usage/databases"):
        assert api_as(outsider).get(f"/api/v1/teams/{team.pk}/{route}/").status_code == 404
    assert [row["name"] for row in api_as(outsider).get("/api/v1/usage/").json()["results"]] == ["Globex"]

    assert browse_as(operator).post(page, {"database_limit": 7}).status_code == 302
    assert "Acme 1 of 7 0 KB $50.00 $100.00 Globex" in words(browse_as(operator).get("/usage/"))


def test_statements_take_the_same_queries_however_many_teams(on, db, django_assert_num_queries):
    teams = [Team.objects.create(name=f"t{number}") for number in range(4)]
    for team in teams:
        switch_plan(make_database(team), Plan.objects.get(slug="large"))
    month = Month.of(on(16))
    with django_assert_num_queries(7):
        assert [statement.cost for statement in usage.statements(teams, month)] == [250] * 4


@pytest.mark.parametrize(("state", "charged"), [("ready", "10.00"), ("failed", "0.00")])
def test_a_cancelled_create_is_charged_only_if_it_left_a_database(on, team, cost, state, charged):
    make_operation(make_database(team, state=state), "create", state="cancelled")
    on(4)
    assert cost()[0] == charged


def test_a_paused_database_is_charged_only_for_its_storage(on, team, cost, api_as, browse_as, viewer):
    database = make_database(team)
    database.paused_periods.create(since=on(7), until=on(13), stored_bytes=GB)
    database.paused_periods.create(since=on(16), stored_bytes=2 * GB)
    on(19)
    # 9 days at $100 a month, 6 days of 1 GB and 3 days of 2 GB at $25 each, and then 12 more of those.
    assert cost() == ("40.00", "60.00")
    (row,) = api_as(viewer).get(f"/api/v1/teams/{team.pk}/usage/databases/").json()["results"]
    assert [(line["is_paused"], line["plan_cost"], line["storage_cost"]) for line in row["lines"]] == [
        *[(False, "20.00", "0.00"), (True, "0.00", "5.00")],
        *[(False, "10.00", "0.00"), (True, "0.00", "5.00")],
    ]
    assert "$5.00 for storage" in words(browse_as(viewer).get(reverse("fleet:team_usage", args=[team.pk])))
    on(16, month=7)
    assert cost()[1] == "50.00"


@pytest.mark.parametrize("slug", ["single", "production", "large"])
@pytest.mark.parametrize("gb", [0, 1, 4, 39, 500])
def test_a_pause_never_costs_more_than_running(slug, gb, db):
    terms = Plan.objects.get(slug=slug).terms
    assert 0 <= terms.while_paused(gb * GB) <= min(terms.monthly(gb * GB), gb * terms.price_per_extra_gb)
