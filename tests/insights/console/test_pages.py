import pytest
from bson import Int64
from playwright.sync_api import expect

from tests.support.accounts import PASSWORD
from tests.support.browser import PHONE, log_in, scrolls_sideways
from tests.support.monitoring import make_database

pytestmark = pytest.mark.real


@pytest.fixture
def console(live_database):
    return f"/databases/{live_database.pk}/console/"


def test_a_link_carries_a_query_and_data_stays_text(console, orders, browse_as, viewer):
    orders.insert_one({"_id": "<b>", "city": "c1", "total": 9999})
    link = {"collection": "orders", "filter": "{city: 'c1'}", "sort": "{total: -1}"}
    answer = browse_as(viewer).get(console, link)
    assert [document.id for document in answer.context["documents"]][:2] == ['"<b>"', "43"]
    assert "<b>" not in answer.text
    assert ">Edit<" not in answer.text
    plan = browse_as(viewer).get(console, link | {"explain": "1"})
    assert "No index is used" in plan.text
    assert '?collection=orders">Open the indexes of orders' in plan.text


def test_a_pipeline_writes_only_once_it_is_confirmed(console, orders, live_data, browse_as, member, viewer):
    typed = {"collection": "orders", "pipeline": "[{$out: 'copy'}]"}
    confirmed = typed | {"write": browse_as(member).post(console, typed).context["confirms"].digest}
    assert "viewers only read" in browse_as(viewer).post(console, confirmed).text
    client = browse_as(member)
    edited = confirmed | {"pipeline": "[{$limit: 1}, {$out: 'copy'}]"}
    for answer in (client.get(console, confirmed), client.post(console, edited)):
        assert "$out replaces everything" in answer.text
    assert "Nothing was written" in client.post(console, confirmed | {"explain": "1"}).text
    assert live_data.list_collection_names() == ["orders"]
    assert "Documents 1 to 20 from copy" in client.post(console, confirmed, follow=True).text


def test_only_stored_documents_are_offered_for_editing(console, orders, browse_as, member):
    def offers(**typed):
        text = browse_as(member).get(console, {"collection": "orders"} | typed).text
        return ">Edit<" in text, ">Delete<" in text

    assert offers() == (True, True)
    assert offers(projection="{total: 1}") == (True, False)
    assert offers(projection="{_id: '$total'}") == offers(pipeline="[]") == (False, False)


def test_pages_say_why_there_is_nothing(console, browse_as, member, team):
    client = browse_as(member)
    assert "No collections yet" in client.get(console).text
    assert "No such collection" in client.get(console, {"collection": "orders"}).text
    assert "offset is not valid" in client.get(console, {"collection": "orders", "offset": "-1"}).text
    assert "no collection named" in client.get(f"{console}document/?collection=x&id=1", follow=True).text
    assert "only watched" in client.get(f"/databases/{make_database(team, 'watched').pk}/console/").text


def test_find_explain_edit_and_delete_in_a_browser(page, live_server, console, orders, member):
    log_in(page, live_server.url, member.email, PASSWORD)
    page.goto(live_server.url + console)
    page.get_by_role("link", name="orders").click()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("heading", name="Documents 21 to 40 from orders")).to_be_visible()

    box = page.get_by_label("Filter")
    box.fill("{\n  a: '😀', city: c1}")
    box.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("Line 2, column 17")
    page.wait_for_function("() => id_filter.value.slice(id_filter.selectionStart) === 'c1}'")

    page.set_viewport_size(PHONE)
    box.fill("{total: 70}")
    page.get_by_label("Sort").fill("{city: 1}")
    page.get_by_role("button", name="Explain").click()
    steps = page.get_by_role("list", name="Steps of the plan").get_by_role("listitem")
    expect(steps).to_contain_text(["45 documents examined", "Sort in memory"])
    assert not scrolls_sideways(page)

    page.get_by_role("button", name="Run").click()
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Document", exact=True).fill('{_id: 7,\n total: NumberLong("71")}')
    orders.update_one({"_id": 7}, {"$set": {"city": "Oslo"}})
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_label("The document as it is now")).to_contain_text("Oslo")
    assert orders.find_one(7)["total"] == 70
    page.get_by_role("button", name="Save over it").click()
    expect(page.get_by_text("The document has been saved.")).to_be_visible()
    assert (saved := orders.find_one(7)) == {"_id": 7, "total": 71}
    assert isinstance(saved["total"], Int64)

    page.get_by_label("Filter").fill("{total: 71}")
    page.get_by_role("button", name="Run").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("The document has been deleted.")).to_be_visible()
    assert orders.find_one(7) is None

    page.get_by_role("button", name="Insert a document").click()
    page.get_by_role("button", name="Insert", exact=True).click()
    expect(page.get_by_text("The document has been inserted.")).to_be_visible()
    assert orders.count_documents({}) == 45


def test_no_button_shows_before_the_script_that_guards_it(page, live_server, console, orders, member):
    log_in(page, live_server.url, member.email, PASSWORD)
    held = []
    page.route("**/insights/console*.js", lambda route: held.append(route))
    page.goto(f"{live_server.url}{console}?collection=orders", wait_until="commit")
    page.wait_for_timeout(500)
    assert page.get_by_role("button", name="Run").count() == 0

    held[0].continue_()
    expect(page.get_by_role("button", name="Run")).to_be_visible()
