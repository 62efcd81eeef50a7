"""Server options, up to the operation that is stored. test_with_servers.py runs it."""

import re

import pytest
from django.urls import reverse

from controlplane.accounts.models import Event
from provisioning.domain.choices import AT_START, LIVE
from provisioning.models import Database, Deployment, Operation
from provisioning.models.options import AllowedOption
from tests.support.rows.databases import make_database, make_operation

SCANS, SCRIPTS = "setParameter.notablescan", "security.javascriptEnabled"
SLOW, CACHE = "operationProfiling.slowOpThresholdMs", "setParameter.planCacheSize"
LIST = "/api/v1/allowed-options/"
NEW = {
    "name": "setParameter.ttlMonitorSleepSecs",
    "title": "TTL pause",
    "kind": "integer",
    "minimum": 1,
    "maximum": 600,
    "is_live": True,
    "versions": ["7.0"],
}


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture
def route(database):
    return f"/api/v1/databases/{database.pk}/options/"


@pytest.fixture
def choose(api_as, member, route):
    return lambda options, **more: api_as(member).patch(route, {"options": options} | more)


@pytest.fixture
def review(database):
    return reverse("provisioning:options", args=[database.pk])


def hidden_fields(page):
    form = page.text.partition('class="choice"')[2]
    return dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', form))


def test_viewers_read_options_and_members_set_them(
    api_as, browse_as, route, review, viewer, outsider, choose
):
    users, body = (None, outsider, viewer), {"options": {SCANS: True}}
    assert [api_as(user).get(route).status_code for user in users] == [401, 404, 200]
    assert [api_as(user).patch(route, body).status_code for user in users] == [401, 404, 403]
    assert [browse_as(user).post(review, {SCANS: "on"}).status_code for user in users] == [302, 404, 403]
    assert not Operation.objects.exists()
    assert choose({SCANS: True}).status_code == 202


@pytest.mark.parametrize(
    ("options", "kind", "sections"),
    [
        ({" NoTableScan": "On", SLOW: "1,000"}, "set_options", {LIVE: {SCANS: True, SLOW: 1000}}),
        ({SCRIPTS: False, SLOW: None}, "restart", {AT_START: {SCRIPTS: False}}),
        ({SCRIPTS: False}, "restart", {AT_START: {SCRIPTS: False}, LIVE: {SLOW: 50}}),
        ({SLOW: None, SCRIPTS: None}, "set_options", {}),
    ],
)
def test_a_dry_run_says_whether_the_request_will_restart(choose, options, kind, sections):
    Deployment.objects.update(options={LIVE: {SLOW: 50}})
    assert choose(options, dry_run=True).json()["restarts"] == (kind == "restart")
    assert not Operation.objects.exists()
    operation = choose(options).json()
    assert (operation["kind"], operation["params"]["choices"]) == (kind, sections)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"net.port": 1}, "option_not_allowed", f"They allow {SCRIPTS}"),
        ({SLOW: 9}, "invalid_value", "a whole number from 10 to 60,000"),
        ({SCANS: 1}, "invalid_value", "on or off"),
        ({CACHE: "99%"}, "invalid_value", "1%, 2%, 5% or 10%"),
        ({SCANS: True, "notablescan": False}, "invalid_options", "given twice"),
        ({SCANS: None}, "nothing_to_change", "already"),
        ({SCRIPTS: False}, "restart_needed", SCRIPTS),
        ({"allowDiskUseByDefault": True}, "set_by_operator", "An operator has set"),
    ],
)
def test_a_choice_that_cannot_work_is_refused_with_its_cause(choose, options, code, words):
    Deployment.objects.update(options={"setParameter.allowDiskUseByDefault": False})
    refusal = choose(options, allow_restart=False).json()
    assert (refusal["code"], words in refusal["detail"]) == (code, True), refusal
    assert not Operation.objects.exists()


@pytest.mark.parametrize(("kind", "params"), [("change_version", {}), ("set_options", {"choices": {}})])
def test_options_wait_for_a_change_of_version_or_of_options(choose, database, kind, params):
    make_operation(database, kind, params=params)
    assert choose({SCANS: True}).json()["code"] == "change_in_progress"


def test_a_sandbox_is_told_why_it_has_no_options(api_as, browse_as, member, database, route, review, choose):
    Database.objects.update(is_sandbox=True)
    refusals = [choose({SCANS: True}).json(), api_as(member).get(route).json()]
    assert [refusal["code"] for refusal in refusals] == ["shared_server"] * 2
    assert "A sandbox shares its server" in refusals[0]["detail"]
    assert browse_as(member).post(review, {SCANS: "on"}).status_code == 302
    assert not Operation.objects.exists()


def test_a_choice_that_is_no_longer_allowed_stays_and_can_only_be_taken_back(choose):
    Deployment.objects.update(options={LIVE: {SLOW: 50}})
    AllowedOption.objects.filter(name=SLOW).delete()
    assert choose({SLOW: 60}).json()["code"] == "option_not_allowed"
    assert len(choose({SLOW: "50", SCANS: True}, dry_run=True).json()["changes"]) == 1
    assert choose({SLOW: None}).json()["params"]["choices"] == {}


@pytest.mark.parametrize("is_queued", [False, True])
def test_a_change_through_a_version_that_bars_a_choice_is_refused(api_as, member, database, is_queued):
    Deployment.objects.update(options={LIVE: {CACHE: "2%"}})
    AllowedOption.objects.filter(name=CACHE).update(versions=["7.0", "8.3"])
    if is_queued:
        make_operation(database)
    change = f"/api/v1/deployments/{database.deployment_id}/change-version/"
    refusal = api_as(member).post(change, {"version": "8.3.7", "accept_irreversible": True}).json()
    assert refusal["code"] == "option_not_allowed"
    assert f"{CACHE}, which operators do not allow on 8.0.23" in refusal["detail"]
    preview = (
        api_as(member).post(change, {"version": "8.3.7", "accept_irreversible": True, "dry_run": True}).json()
    )
    assert (preview["ok"], preview["checks"][0]["detail"]) == (False, refusal["detail"])
    assert not Operation.objects.filter(kind="change_version").exists()


def test_the_page_says_what_will_happen_and_does_only_that(browse_as, member, review):
    client = browse_as(member)
    assert "Every member restarts" in client.get(review, {SCRIPTS: "false", SLOW: "1,000"}).text
    page = client.get(review, {SCRIPTS: "", SCANS: "true", SLOW: "1,000"})
    assert "Nothing restarts" in page.text
    AllowedOption.objects.filter(name=SCANS).update(is_live=False)
    assert "needs a restart. Nothing was started" in client.post(review, hidden_fields(page)).text
    AllowedOption.objects.filter(name=SCANS).update(is_live=True)
    assert client.post(review, hidden_fields(page)).url == client.post(review, hidden_fields(page)).url
    assert Operation.objects.get().params["changes"] == {SCANS: True, SLOW: 1000}


def test_a_form_with_a_mistake_comes_back_with_the_other_choices_intact(browse_as, member, review):
    Deployment.objects.update(options={LIVE: {SCANS: True}})
    page = browse_as(member).get(review, {SLOW: "<b>"}).text
    assert all(
        part in page for part in ("takes a whole number", "&lt;b&gt;", '<option value="true" selected>')
    )


def test_only_operators_edit_the_list(api_as, browse_as, owner):
    api, client, before = api_as(owner), browse_as(owner), list(AllowedOption.objects.values())
    pages = ["/allowed-options/", f"/allowed-options/{SCANS}/", f"/allowed-options/{SCANS}/delete/"]
    answers = [api.post(LIST, NEW), api.patch(f"{LIST}{SCANS}/", {}), api.delete(f"{LIST}{SCANS}/")]
    assert {answer.status_code for answer in (*answers, *map(client.post, pages))} == {403}
    assert list(AllowedOption.objects.values()) == before
    assert len(api.get(LIST).json()["results"]) == len(before)


def test_an_operator_allows_an_option_per_version(api_as, operator, choose):
    api, name = api_as(operator), NEW["name"]
    assert api.post(LIST, NEW | {"versions": [" v8.0", "7.0.34"]}).json()["versions"] == ["7.0.34", "8.0"]
    assert choose({name: 5}, dry_run=True).status_code == 200
    assert api.patch(f"{LIST}{name}/", {"versions": ["8.0"]}).json()["is_live"] is True
    assert choose({name: 5}).json()["code"] == "option_not_allowed"
    assert api.delete(f"{LIST}{name}/").status_code == 204
    kinds = (
        Event.objects.filter(kind__startswith="allowed_option").order_by("pk").values_list("kind", flat=True)
    )
    assert [kind.split(".")[1] for kind in kinds] == ["added", "edited", "deleted"]


def test_an_operator_edits_the_list_on_its_pages(browse_as, operator):
    client, page = browse_as(operator), f"/allowed-options/{NEW['name']}/"
    assert "TTL pause" in client.post("/allowed-options/", NEW | {"versions": "7.0, 8.0"}, follow=True).text
    assert 'value="7.0, 8.0"' in client.get(page).text
    assert "neither a release nor a series" in client.post(page, NEW | {"versions": "9.0"}).text
    client.post(page, NEW | {"kind": "word", "words": "a, b", "versions": "8.3"})
    row = AllowedOption.objects.get(name=NEW["name"])
    assert (row.words, row.minimum, row.versions) == (["a", "b"], None, ["8.3"])
    client.post(f"{page}delete/")
    assert client.get(page).status_code == 404


@pytest.mark.parametrize(
    ("fields", "attr"),
    [
        ({"name": "security.authorization", "is_live": False}, "name"),
        ({"name": "storage.directoryPerDB", "is_live": False}, "name"),
        ({"name": "notablescan"}, "name"),
        ({"name": SCANS}, "name"),
        ({"name": "net.maxIncomingConnections"}, "is_live"),
        ({"kind": "text"}, "kind"),
        ({"maximum": 0}, "maximum"),
        ({"minimum": None}, "minimum"),
        ({"kind": "word", "words": ["a: b"]}, "words"),
        ({"versions": ["8.1"]}, "versions"),
    ],
)
def test_an_entry_that_is_unsafe_or_unbounded_is_refused(api_as, operator, fields, attr):
    before = AllowedOption.objects.count()
    assert api_as(operator).post(LIST, NEW | fields).json()["errors"][0]["attr"] == attr
    assert AllowedOption.objects.count() == before
