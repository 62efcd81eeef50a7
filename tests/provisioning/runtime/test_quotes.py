"""Whatever changes the bill says so first: on its page, and in a dry run."""

from decimal import Decimal

import pytest

from controlplane.accounts.models import Event
from provisioning.domain import prices
from provisioning.imports import services as imports
from provisioning.models import Database, Deployment, Member, Operation, Plan
from provisioning.runtime import quotes
from tests.support.rows.clusters import make_cluster
from tests.support.rows.databases import make_database, make_host
from tests.support.rows.pages import url, words
from tests.support.rows.sandboxes import make_sandbox


def rows():
    return [model.objects.count() for model in (Database, Deployment, Member, Operation, Event)]


@pytest.mark.parametrize(("plan", "change"), [("production", "100.00"), ("sandbox", "0.00")])
def test_dry_run_of_a_create_gives_the_price_and_leaves_nothing(api_as, member, plan, change):
    make_host()
    api, before, order = api_as(member), rows(), {"name": "shop", "plan": plan}
    key = {"Idempotency-Key": "k"}
    answer = api.post("/api/v1/databases/", order | {"dry_run": True}, headers=key)
    assert (answer.status_code, answer.json()["cost"]["monthly_change"], rows()) == (200, change, before)
    assert api.post("/api/v1/databases/", order, headers=key).status_code == 202
    assert api.post("/api/v1/databases/", order | {"dry_run": True}).json()["code"] == "name_taken"


def test_a_change_of_plan_is_quoted_with_the_storage_that_the_database_holds(api_as, browse_as, team, member):
    shop = make_database(team)
    Database.objects.update(stored_bytes=30 * 2**30)
    answer = api_as(member).post(
        f"/api/v1/databases/{shop.pk}/change-plan/", {"plan": "large", "dry_run": True}
    )
    # $100 + 26 GB at $25, against $500 + 5 GB at $20.
    assert answer.json()["cost"]["monthly_change"] == "-150.00"
    assert "goes from $750 to $600 a month" in words(browse_as(member).get(url("admin", shop)), "plan")
    assert not Operation.objects.exists()


def test_dry_run_of_another_shard_gives_its_price_and_adds_none(api_as, team, owner):
    make_host()
    route, before = f"/api/v1/deployments/{make_cluster(owner, team).deployment_id}/shards/", rows()
    answer = api_as(owner).post(route, {"dry_run": True})
    assert (answer.json()["cost"]["monthly_change"], rows()) == ("150.00", before)


def test_dry_run_of_a_copy_in_gives_the_price_and_leaves_nothing(api_as, member, monkeypatch):
    """tests/provisioning/imports/test_copy_in.py tries real sources."""
    make_host()
    monkeypatch.setattr(imports, "_try_source", lambda *_: {"namespace": "shop", "megabytes": 1})
    order, before = {"name": "shop", "plan": "single", "uri": "mongodb://db.invalid/shop"}, rows()
    answer = api_as(member).post("/api/v1/databases/copy-in/", order | {"dry_run": True})
    assert (answer.json()["cost"]["monthly_change"], rows()) == ("35.00", before)


def test_a_copy_is_quoted_at_the_size_of_its_source_which_is_still_charged(team):
    shop = make_database(team)
    shop.stored_bytes = 6 * 2**30
    assert quotes.of_new_database(Plan.objects.get(slug="single"), shop) == prices.Quote(
        Decimal(55),
        "The new database adds $55 a month to the bill: $35 for the plan Single, and 2.00 GB beyond its 4 GB "
        "at $10 per GB. shop is still charged until you delete it.",
    )


def test_leaving_a_sandbox_names_the_price(browse_as, team, member):
    make_host()
    card = words(browse_as(member).get(url("admin", make_sandbox(team))), "upgrade")
    assert "The new database is free." in card
    assert "adds $100 a month to the bill" in card
