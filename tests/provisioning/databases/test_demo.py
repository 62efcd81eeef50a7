"""“Try the demo” creates an ordinary database, with sample data."""

import re

import pymongo
import pytest
from playwright.sync_api import expect

from provisioning.models import Database
from tests.support.browser import await_state, button, log_in
from tests.support.databases import Hosted
from tests.support.rows.pages import url, words


def test_it_offers_the_cheapest_plan_and_keeps_to_roles_and_limits(browse_as, member, viewer, team, host_row):
    client, order = browse_as(member), {"name": "demo", "plan": "sandbox"}
    form = client.get(url("demo")).context["form"]
    assert {name: form[name].value() for name in order} == order
    assert browse_as(viewer).post(url("demo"), order).status_code == 403
    team.database_limit = 1
    team.save()
    assert client.post(url("demo"), order).status_code == 302
    assert "reached its limit of 1 database" in words(client.post(url("demo"), order | {"name": "second"}))
    assert Database.objects.get(team=team).operations.get().params == {"with_sample_data": True}


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize("plan", ["Sandbox", "Production"])
def test_its_user_reads_the_orders_once_it_is_ready(plan, stack, page):
    log_in(page, stack.url, *stack.login)
    page.goto(stack.url + url("demo"))
    page.get_by_label("Name").fill(name := f"Demo on {plan}")
    page.get_by_role("radio", name=re.compile(f"^{plan} ")).first.check()
    button(page, "Create the demo").click()
    await_state(page, "Succeeded")
    (row,) = stack.api.get("databases/", params={"name": name}).json()["results"]
    with Hosted(stack, row["id"], row["deployment"]) as hosted, pymongo.MongoClient(hosted.uri) as client:
        shop = client.get_default_database()
        assert (shop.orders.count_documents({}), shop.products.count_documents({})) == (50_000, 200)
        shop.orders.insert_one({"customer": 42})
        page.goto(f"{stack.url}/databases/{row['id']}/")
        expect(page.locator("#health")).to_contain_text("Healthy.")
        page.close()
