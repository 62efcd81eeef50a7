import re

import pytest

from alerts.models import Alert
from alerts.rules.catalogue import OPERATION_KINDS, RULES
from provisioning.models import Operation, OperationKind
from tests.support.rows.databases import make_database, make_operation
from tests.support.stack import CHECKOUT

TEXT = (CHECKOUT / "docs" / "runbook.md").read_text()


@pytest.fixture
def served(browse_as):
    """As someone without an account gets it."""
    page = browse_as(None).get("/runbook/")
    assert page.status_code == 200
    return page.text


@pytest.fixture
def entries(served):
    """By link: those that say what it means, and then give steps."""
    found = re.findall(r'<h3 id="([^"]+)">([^<]+)</h3>\s*<p>(?:(?!<h).)+</p>\s*<ol>', served, re.DOTALL)
    return {f"/runbook/#{anchor}": heading for anchor, heading in found}


def test_every_rule_and_kind_of_operation_has_an_entry_and_no_entry_is_left_over(entries):
    headings = [*(rule.title for rule in RULES.values()), *OperationKind.labels, "Paused"]
    assert sorted(entries.values()) == sorted(headings) == sorted(re.findall(r"(?m)^### (.+)", TEXT))


def test_every_alert_and_operation_links_to_its_own_entry(entries):
    for kind in RULES.keys() - OPERATION_KINDS:
        assert entries[Alert(kind=kind).runbook_path] == RULES[kind].title
    for kind in OperationKind:
        troubles = [Alert(kind=ending, subject=kind) for ending in OPERATION_KINDS]
        troubles += [Operation(kind=kind, state=state) for state in ("failed", "rolled_back")]
        assert {entries[trouble.runbook_path] for trouble in troubles} == {kind.label}


def test_its_own_links_stay_on_the_page_since_no_other_doc_is_served(served):
    anchors = {f"#{anchor}" for anchor in re.findall(r' id="([^"]+)"', served)}
    links = {*re.findall(r"\]\(([^)]+)\)", TEXT), *re.findall(r'href="(#[^"]+)"', served)}
    assert len(links) > 50
    assert links - anchors == set()


@pytest.mark.parametrize(
    ("former", "heading"),
    [
        ("hole-in-the-restore-window", "Gap in the restorable period"),
        ("monitoring-is-blind", "No monitoring data"),
        ("channel-failing", "Notification channel failing"),
        ("heroku-is-behind", "Heroku add-on out of date"),
        ("stopped-at-a-limit", "Limit reached"),
        ("restore-drill", "Test restore"),
        ("host-silent", "Host unreachable"),
        ("copy-in", "Import"),
    ],
)
def test_a_link_in_an_old_message_leads_to_the_renamed_entry(served, former, heading):
    assert re.search(rf'<div id="{former}"></div>\s*<h3 id="[^"]+">{heading}</h3>', served)


def test_the_settings_that_it_names_exist():
    named = set(re.findall(r"`([A-Z]+_[A-Z_]+)`", TEXT))
    assert named
    assert named <= set(re.findall(r"`(\w+)`", (CHECKOUT / "docs" / "settings.md").read_text()))


def test_an_email_a_pagerduty_event_and_the_alerts_page_link_to_it(
    scene, owner, mailoutbox, pagerduty, settings, browse_as
):
    settings.PUBLIC_URL = "https://db.example.com"
    scene.mail()
    scene.page()
    alert = scene.fire()
    link = "https://db.example.com/runbook/#member-down"
    assert f"Runbook: {link}\n" in mailoutbox[0].body
    assert {"href": link, "text": "Runbook"} in pagerduty.events[0]["links"]
    assert 'href="/runbook/#member-down"' in browse_as(owner).get(alert.get_absolute_url()).text


@pytest.mark.parametrize(
    ("state", "headings"),
    [("failed", ["Restart"]), ("rolled_back", ["Restart"]), ("paused", ["Paused"]), ("succeeded", [])],
)
def test_an_operations_page_links_to_it_when_someone_is_needed(
    state, headings, entries, team, viewer, browse_as
):
    operation = make_operation(make_database(team), state=state)
    page = browse_as(viewer).get(f"/operations/{operation.pk}/").text
    assert [entries[link] for link in re.findall(r'href="(/runbook/#[^"]+)"', page)] == headings
