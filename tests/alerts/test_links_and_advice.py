"""Each kind of alert links to what it is about, and advises what its reader can do."""

import html
import json
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from alerts import lifecycle
from alerts.links import subject_of
from alerts.models import Alert, Resolution
from alerts.rules.advice import TIPS, Hosting, advice
from alerts.rules.audiences import SIDES, Audience
from alerts.rules.catalogue import DATABASE_RULES, FLEET_KINDS, RULES, SANDBOX_KINDS, Kind
from alerts.services import channels
from fleet.models import Campaign
from insights.charts.catalogue import CHARTS
from provisioning.models import Database
from tests.support.rows import pages
from tests.support.rows.clusters import make_cluster
from tests.support.rows.databases import make_database, make_host
from tests.support.rows.hosts import make_agent
from tests.support.rows.sandboxes import make_sandbox

OPERATION = "the operation"
OF_A_DEDICATED_DATABASE = {
    "member_down": "members/",
    "no_primary": "members/",
    "member_too_stale": "members/",
    "member_crashed": "logs/",
    "replication_lag": "charts/#lag",
    "oplog_window": "charts/#oplog_window",
    "disk_full": "charts/#disk_used",
    "quota_full": "charts/#sizes",
    "connections": "charts/#connections",
    "cpu": "charts/#cpu_share",
    "memory": "charts/#resident_memory",
    "monitoring_blind": "charts/",
    "connection_churn": "activity/",
    "queued_operations": "activity/",
    "index_size": "indexes/",
    "query_targeting": "slow/",
    "backup_overdue": "backups/",
    "oplog_hole": "backups/",
    "version_withdrawn": "admin/",
    **dict.fromkeys(["collections", "limit_reached", "source_written"], ""),
    **dict.fromkeys(["operation_failed", "operation_rolled_back", "operation_stuck"], OPERATION),
    **dict.fromkeys(["version_regressed", "version_crashed"], OPERATION),
}
# A watched deployment has no plan, no backups and no operations.
ONLY_MANAGED = {
    *("quota_full", "memory", "collections", "member_crashed", "limit_reached"),
    *("backup_overdue", "oplog_hole", "source_written"),
    *(kind for kind, page in OF_A_DEDICATED_DATABASE.items() if page == OPERATION),
}


def new_alert(kind, database=None, **fields):
    if OF_A_DEDICATED_DATABASE.get(kind) == OPERATION:
        operation = pages.make_operation(database, state="failed", finished_at=timezone.now())
        fields |= {"operation": operation, "subject": operation.kind}
    about = {"database": database, "team": database.team} if database else {}
    key = Alert.key_of(database and database.pk, kind, fields.get("subject", ""), "critical")
    return Alert(key=key, kind=kind, severity="critical", since=timezone.now(), **about, **fields)


def saved(alert):
    alert.save()
    return alert


def href(page, element_id):
    return html.unescape(re.search(rf'<a id="{element_id}"[^>]* href="([^"]+)"', page.text)[1])


def watched(owner, team):
    return pages.make_database(team, managed=False)


def cluster(owner, team):
    make_host()
    return make_cluster(owner, team)


HOSTINGS = {
    "dedicated": (lambda owner, team: make_database(team), DATABASE_RULES.keys()),
    "cluster": (cluster, DATABASE_RULES.keys()),
    "sandbox": (lambda owner, team: make_sandbox(team), SANDBOX_KINDS),
    "watched": (watched, DATABASE_RULES.keys() - ONLY_MANAGED),
}


def test_each_kind_links_to_its_own_page(team):
    database = make_database(team)
    assert OF_A_DEDICATED_DATABASE.keys() == DATABASE_RULES.keys()
    for kind, page in OF_A_DEDICATED_DATABASE.items():
        alert = new_alert(kind, database)
        own = (
            f"/operations/{alert.operation_id}/" if page == OPERATION else f"/databases/{database.pk}/{page}"
        )
        assert subject_of(alert).path == own


@pytest.mark.parametrize("hosting", HOSTINGS)
def test_a_viewer_is_led_only_to_tabs_that_the_database_has(hosting, owner, viewer, team, browse_as):
    make, kinds = HOSTINGS[hosting]
    database, browser = make(owner, team), browse_as(viewer)
    alerts = [saved(new_alert(kind, database)) for kind in kinds]
    assert alerts[0].hosting == Hosting[hosting.upper()]
    tab = browser.get(f"/databases/{database.pk}/alerts/")
    own = f"/databases/{database.pk}/"
    navigation = "".join(re.findall(r"<nav.*?</nav>", tab.text, re.DOTALL))
    tabs = dict(re.findall(rf'<a[^>]* href="({own}[^"]*)"[^>]*>\s*([^<]*?)\s*<', navigation))
    for alert in alerts:
        path, _, chart = href(tab, f"subject-{alert.pk}").partition("#")
        assert path in tabs or path == f"/operations/{alert.operation_id}/"
        assert chart in {"", *(each.key for each in CHARTS)}
        for side in SIDES:
            named = re.findall(r"[Tt]he ([A-Z]\w+(?: operations)?) tab", alert.advice_for(side))
            assert set(named) <= set(tabs.values()), alert.kind


@pytest.mark.slow
@pytest.mark.parametrize("hosting", HOSTINGS)
def test_a_viewer_may_open_each_link(hosting, owner, viewer, team, browse_as):
    make, kinds = HOSTINGS[hosting]
    database, browser = make(owner, team), browse_as(viewer)
    alerts = [saved(new_alert(kind, database)) for kind in kinds]
    # These members were never started, so no host has their logs.
    database.deployment.members.update(host=None)
    paths = {href(browser.get(alert.get_absolute_url()), "subject").partition("#")[0] for alert in alerts}
    assert {path: browser.get(path).status_code for path in paths} == dict.fromkeys(paths, 200)


def test_the_fleets_alerts_link_to_pages_that_an_operator_may_open(operator, browse_as, settings):
    settings.HEROKU_ENABLED = True
    host, browser = make_agent(1), browse_as(operator)
    campaign = Campaign.objects.create(version="8.0.23", from_versions=["7.0.34"], notice_hours=0)
    expected = {
        Kind.HOST_SILENT: (host.pk, "/hosts/agent1/"),
        Kind.CERTIFICATE_EXPIRING: (host.pk, "/hosts/agent1/certificate/"),
        Kind.ARCHIVE_FAILING: ("", f"/hosts/{make_host().pk}/"),
        Kind.CAMPAIGN_HALTED: (str(campaign.pk), f"/campaigns/{campaign.pk}/"),
        Kind.HEROKU_BEHIND: ("", "/heroku/"),
        Kind.PATCH_AVAILABLE: ("8.0.23", "/versions/8.0.23/"),
        Kind.CHANNEL_FAILING: ("", "/alerts/settings/"),
    }
    assert expected.keys() == RULES.keys() - DATABASE_RULES.keys()
    alerts = {saved(new_alert(kind, subject=subject)): path for kind, (subject, path) in expected.items()}
    listed = browser.get("/alerts/")
    for alert, path in alerts.items():
        assert href(listed, f"subject-{alert.pk}") == path
        assert browser.get(path).status_code == 200
        assert alert.member == ""
    fleet, last = browser.get("/fleet/"), list(alerts)[-1]
    assert href(fleet, f"subject-{last.pk}") == alerts[last]


def test_an_alert_that_outlasts_its_subject_has_no_dead_link(team):
    of_host, of_database = (
        saved(new_alert("host_silent", subject="gone")),
        new_alert("cpu", make_database(team)),
    )
    lifecycle.resolve(of_host, Resolution.GONE)
    of_database.database.deleted_at = timezone.now()
    assert (subject_of(of_host).path, subject_of(of_database)) == ("/hosts/", None)


def test_every_kind_has_advice_for_every_reader():
    assert TIPS.keys() == RULES.keys()
    assert all(
        advice(kind, hosting, side)
        for kind in RULES
        for hosting in Hosting
        if hosting != Hosting.SANDBOX or kind in SANDBOX_KINDS
        if hosting != Hosting.NO_DATABASE or kind not in DATABASE_RULES
        for side in SIDES
    )


@pytest.mark.parametrize("kind", SANDBOX_KINDS)
def test_a_sandboxs_owner_is_not_sent_to_members_hosts_or_a_resize(kind):
    text = advice(kind, Hosting.SANDBOX, Audience.TEAM)
    assert not re.search(r"(?i)member|host|resize|change to a|oplog|disk|network|shared deployment", text)


def test_a_customer_is_sent_to_an_operator_for_what_only_operators_reach():
    theirs = r"(?i)\bhosts?\b|\bnetwork|backup store|changeover doctor|worker|campaign|Changeover's log"
    for kind in RULES.keys() - FLEET_KINDS:
        for hosting in (Hosting.DEDICATED, Hosting.CLUSTER):
            sentences = advice(kind, hosting, Audience.TEAM).split(". ")
            assert all("an operator" in each for each in sentences if re.search(theirs, each)), kind
    for kind in RULES:
        assert not any("an operator" in advice(kind, hosting, Audience.OPERATORS) for hosting in Hosting)


def test_every_message_and_the_api_carry_the_link_and_their_readers_advice(
    scene, owner, operator, add_channel, receiver, mailoutbox, pagerduty, api_as, browse_as
):
    scene.mail()
    scene.page()
    channels.add(operator, None, "email", "operators@example.com")
    add_channel("slack")
    add_channel("webhook")
    alert = scene.fire()
    link = {"label": "Members", "url": f"http://127.0.0.1:8000/databases/{scene.database.pk}/members/"}
    ask, check = "ask an operator to check its host", "check its host, the network and its process"
    mails = {mail.to[0]: mail.body for mail in mailoutbox}
    assert all(f"Members: {link['url']}\n" in body for body in mails.values())
    assert {"href": link["url"], "text": "Members"} in pagerduty.events[0]["links"]
    slack, webhook = (json.loads(request.body) for request in receiver.requests)
    assert f"<{link['url']}|Members>" in slack["blocks"][-1]["elements"][0]["text"]
    assert webhook["data"]["link"] == link
    for text in (mails["oncall@example.com"], str(pagerduty.events), str(slack), webhook["data"]["advice"]):
        assert (ask in text, check in text) == (True, False)
    assert check in mails["operators@example.com"]
    for user, own in ((owner, ask), (operator, check)):
        (listed,) = api_as(user).get("/api/v1/alerts/").json()["results"]
        assert (listed["link"], own in listed["advice"]) == (link, True)
        assert own in browse_as(user).get(alert.get_absolute_url()).text


@pytest.mark.parametrize("path", ["/alerts/", "/api/v1/alerts/"])
def test_links_cost_a_list_no_query(path, team, viewer, browse_as, api_as):
    client = api_as(viewer) if "api" in path else browse_as(viewer)

    def queries_with(*names):
        for name in names:
            saved(new_alert("cpu", make_database(team, name)))
        client.get(path)
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path).text.count("#cpu_share") == Database.objects.count()
        return len(queries)

    assert queries_with("one") == queries_with("two", "three")
