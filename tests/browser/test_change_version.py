"""A customer's walk through the pages, before real servers."""

import re

import pytest
from playwright.sync_api import expect

from provisioning.domain.checks import TITLES
from tests.support.browser import (
    await_state,
    button,
    fits_a_phone,
    open_tab,
    press,
    tab_to,
)
from tests.support.databases import Hosted
from tests.support.writer import Writer

pytestmark = pytest.mark.real

OLD, NEW = "7.0.34", "8.0.23"
# It lives in the page, so a reload would lose it.
RECORD_MEMBERS = """() => {
  window.shown = [];
  const note = () => shown.push([...document.querySelectorAll("#members li")].map(
    (row) => [".role", ".version"].map((part) => row.querySelector(part).textContent)));
  note();
  document.addEventListener("htmx:afterSwap", note);
}"""


def await_polls(tab, count):
    for _ in range(count):
        with tab.expect_response(tab.url):
            pass


def create(tab, stack, name, plan):
    button(tab, "New database").or_(button(tab, "Create a database")).click()
    tab.get_by_label("Name").fill(name)
    tab.get_by_role("radio", name=plan).check()
    tab.get_by_label("Version", exact=True).select_option("6.0.16")
    expect(tab.locator(".notice:visible:not(#backup-key-note)")).to_contain_text(
        "6.0.16: This build has known security holes"
    )
    assert fits_a_phone(tab)
    tab.get_by_label("Version", exact=True).select_option(OLD)
    expect(tab.locator(".notice:visible:not(#backup-key-note)")).to_have_count(0)
    button(tab, "Create database").dblclick()
    await_state(tab, "Succeeded")
    (database,) = stack.api.get("databases/", params={"name": name}).json()["results"]
    return Hosted(stack, database["id"], database["deployment"])


def plan_by_keyboard(tab, version):
    open_tab(tab, "Admin")
    assert fits_a_phone(tab)
    tab_to(tab, tab.get_by_label("Version", exact=True))
    tab.keyboard.type(version)
    press(tab, button(tab, "Change Version"))
    expect(tab.locator("#plan h2")).to_contain_text(f"to {version}")
    assert fits_a_phone(tab)


def test_a_replica_set_changes_version_under_a_writer_and_back_and_is_deleted(tab, stack):
    hosted = create(tab, stack, "Browser shop", "Production")
    button(tab, "Get the connection string").click()
    button(tab, "Copy").click()
    expect(button(tab, "Copied")).to_be_visible()
    uri = tab.evaluate("navigator.clipboard.readText()")
    assert uri not in tab.locator("main").inner_text()
    button(tab, "Show password").click()
    await_polls(tab, 1)
    assert fits_a_phone(tab)
    expect(tab.locator("#uri")).to_have_text(uri)
    first_primary = hosted.servers.index(hosted.primary)

    with Writer(uri) as writer:
        plan_by_keyboard(tab, NEW)
        expect(tab.locator("#checks .badge.good")).to_have_count(len(TITLES))
        assert hosted.versions == [OLD] * 3
        press(tab, button(tab, f"Confirm: change to {NEW}"))
        tab.locator("#members").wait_for()
        tab.evaluate(RECORD_MEMBERS)
        await_state(tab, "Succeeded")
        assert hosted.versions == [NEW] * 3

        shown = tab.evaluate("shown")
        changed = [[n for n, (_, version) in enumerate(members) if version == NEW] for members in shown]
        counts = [len(numbers) for numbers in changed]
        assert counts == sorted(counts)
        assert set(counts) == {0, 1, 2, 3}
        assert all(first_primary not in numbers for numbers in changed if len(numbers) < 3)
        assert [role for role, _ in shown[-1]] == [server.role.capitalize() for server in hosted.servers]
        expect(tab.locator("#impact")).to_contain_text(re.compile(r"Errors\s*0\s*Elections\s*1"))
        assert fits_a_phone(tab)

        polls = []
        tab.on("request", lambda request: polls.append(request.url))
        tab.wait_for_timeout(2500)
        assert tab.url not in polls

        open_tab(tab, "Admin")
        assert fits_a_phone(tab)
        press(tab, button(tab, f"Go back to {OLD}"))
        button(tab, f"Confirm: change to {OLD}").dblclick()
        button(tab, "Pause").click()
        await_state(tab, "Paused")
        updates_leave_the_reader_alone(tab)
        press(tab, button(tab, "Resume"))
        await_state(tab, "Succeeded")
        assert hosted.versions == [OLD] * 3
    assert (writer.lost, writer.errors) == ([], [])
    assert [operation["kind"] for operation in hosted.operations].count("change_version") == 2

    servers = hosted.servers
    open_tab(tab, "Admin")
    name = tab.get_by_label("Type the database's name")
    name.fill("Browser")
    button(tab, "Delete database").click()
    expect(tab.locator("#delete [role=alert]")).to_contain_text("nothing was deleted")
    expect(name).to_be_focused()
    name.fill(" Browser shop ")
    button(tab, "Delete database").click()
    await_state(tab, "Succeeded")
    assert not any(server.folder.exists() for server in servers)
    tab.get_by_role("link", name="Go to your databases").click()
    expect(tab.locator("h1")).to_have_text("Databases")
    expect(tab.locator("main")).not_to_contain_text("Browser shop")


def updates_leave_the_reader_alone(tab):
    summary = tab.locator("#checks summary")
    press(tab, summary)
    tab.evaluate("""() => {
      window.announced = 0;
      const everything = { subtree: true, childList: true, characterData: true };
      window.progress = document.getElementById("progress");
      new MutationObserver(() => announced++).observe(progress, everything);
    }""")
    await_polls(tab, 3)
    expect(summary).to_be_focused()
    expect(tab.locator("#checks li").first).to_be_visible()
    assert tab.evaluate("[announced, progress.isConnected, progress.role]") == [0, True, "status"]


@pytest.mark.slow
def test_a_standalone_takes_two_hops_only_with_a_tick_and_is_finalized(tab, stack):
    hosted = create(tab, stack, "Browser " + "w" * 56, "Single")
    tab.goto(stack.url)
    assert fits_a_phone(tab)
    tab.goto(f"{stack.url}/databases/{hosted.id}/")

    plan_by_keyboard(tab, "8.3.7")
    expect(tab.locator("#plan")).to_contain_text("Writes will pause")
    confirm = button(tab, "Confirm: change to 8.3.7")
    press(tab, confirm)
    expect(tab.get_by_label("I cannot return to 7.0 afterwards")).to_be_focused()
    tab.keyboard.press("Space")
    press(tab, confirm)
    await_state(tab, "Succeeded")
    assert (hosted.primary.version, hosted.primary.fcv) == ("8.3.7", "8.0")

    open_tab(tab, "Admin")
    press(tab, tab.get_by_label("I cannot return to 8.0 afterwards"), "Space")
    press(tab, button(tab, "Finalize"))
    await_state(tab, "Succeeded")
    assert hosted.primary.fcv == "8.3"

    open_tab(tab, "Admin")
    expect(tab.locator("#way-back")).to_contain_text(f"Downgrade to {NEW} not possible")
    starts = len(hosted.primary.versions_started)
    button(tab, "Restart").click()
    await_state(tab, "Succeeded")
    assert len(hosted.primary.versions_started) == starts + 1
