"""Edits keep the query that led to them, and say when they change a number's type."""

import pytest
from playwright.sync_api import expect

from insights.console.number_types import type_changes
from insights.console.syntax import parse_document
from tests.support.accounts import PASSWORD
from tests.support.browser import log_in


@pytest.mark.parametrize(
    ("stored", "edited", "said"),
    [
        ("{a: 0.1}", "{a: 20}", "a from a double to an int (20.0 keeps it)"),
        ("{a: 0.1}", "{a: 3000000000}", "a from a double to a long (3000000000.0 keeps it)"),
        ("{a: {b: Long(1)}}", "{a: {b: 2}}", 'a.b from a long to an int (NumberLong("2") keeps it)'),
        ("{a: NumberDecimal(1)}", "{a: 2.5}", 'a from a decimal to a double (NumberDecimal("2.5") keeps it)'),
        ("{a: 1}", "{a: 1.5}", "a from an int to a double"),
        ("{a: [{p: 0.5}]}", "{a: [{p: 0.5}, {p: 2}]}", "a.p from a double to an int (2.0 keeps it)"),
        ("{a: [0.1, 5]}", "{a: [20, 5]}", "a from a double to an int (20.0 keeps it)"),
        ("{a: [0.1, 5]}", "{a: [5]}", None),
        ("{a: [0.1, 5]}", "{a: [5, 0.1, 6]}", None),
        ("{a: 0.1, b: 1}", "{a: 20.0, b: NumberLong(1), c: 3}", None),
        ("{a: 0.1, b: true}", "{a: 'text', b: 1}", None),
    ],
)
def test_a_bare_number_that_changes_a_type_is_named(stored, edited, said):
    found = type_changes(parse_document(stored), parse_document(edited))
    assert found == (said and f"The edit changes the type of {said}.")


@pytest.mark.real
def test_the_api_names_a_changed_type(api_as, member, live_database, live_data):
    live_data.orders.insert_one({"_id": 1, "price": 0.1})
    api, route = api_as(member), f"/api/v1/databases/{live_database.pk}/document/"
    address = {"collection": "orders", "id": "1"}

    def save(text):
        version = api.get(route, address).json()["version"]
        return api.put(route, address | {"version": version, "document": text}).json()["warning"]

    assert save("{price: 2.0}") is None
    assert "price from a double to an int" in save("{price: 20}")


@pytest.mark.real
def test_an_editor_that_was_opened_by_a_link_returns_to_its_document(
    browse_as, member, live_database, orders
):
    client, editor = browse_as(member), f"/databases/{live_database.pk}/console/document/"
    address = {"collection": "orders", "id": "7"}
    assert client.get(editor, address).context["carried"] == {"collection": "orders", "filter": "{_id: 7}"}
    assert "No documents" in client.post(f"{editor}delete/", address, follow=True).text
    assert orders.count_documents({}) == 44


@pytest.mark.real
def test_the_query_outlasts_a_delete_a_save_and_a_cancel(page, live_server, live_database, live_data, member):
    orders = live_data.orders
    orders.insert_many({"_id": n, "customer": n % 10, "price": 0.1} for n in range(60))
    # Longer than an address may be.
    typed = f"\n{{customer: 9}} // <{'x' * 9000}>"

    def press(name):
        page.get_by_role("button", name=name, exact=True).first.click()

    def shows(count, first):
        expect(page.get_by_role("heading", name=f"Documents 1 to {count} from")).to_be_visible()
        expect(page.get_by_label("Document 1", exact=True)).to_contain_text(f"_id: {first},")
        expect(page.get_by_label("Filter")).to_have_value(typed)
        expect(page.get_by_label("Sort")).to_have_value("{_id: -1}")

    log_in(page, live_server.url, member.email, PASSWORD)
    page.goto(f"{live_server.url}/databases/{live_database.pk}/console/?collection=orders")
    page.get_by_label("Filter").fill(typed)
    page.get_by_label("Sort").fill("{_id: -1}")
    press("Run")
    shows(6, 59)

    page.once("dialog", lambda dialog: dialog.dismiss())
    press("Delete")
    page.on("dialog", lambda dialog: dialog.accept())
    press("Delete")
    shows(5, 49)
    page.reload()
    expect(page.get_by_role("alert")).to_have_count(0)
    press("Delete")
    shows(4, 39)

    for opens in ("Edit", "Insert a document"):
        press(opens)
        press("Cancel")
        shows(4, 39)

    press("Edit")
    page.get_by_label("Document", exact=True).fill("{customer: 9, price: 20}")
    press("Save")
    expect(page.get_by_role("alert")).to_contain_text("price from a double to an int (20.0 keeps it)")
    assert orders.find_one(39)["price"] == 0.1
    press("Save as written")
    shows(4, 39)
    assert repr(orders.find_one(39)["price"]) == "20"

    press("Edit")
    expect(page.get_by_role("heading", name="Edit a document")).to_be_visible()
    press("Delete")
    shows(3, 29)

    press("Insert a document")
    page.get_by_label("Document", exact=True).fill("{_id: 99, customer: 9}")
    press("Insert")
    shows(4, 99)
    assert set(range(60)) - set(orders.distinct("_id")) == {59, 49, 39}
