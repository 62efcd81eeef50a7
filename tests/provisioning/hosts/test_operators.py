"""The pages and routes of hosts."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.accounts.models import Event
from provisioning.hosts import edits
from provisioning.models import Host
from tests.support.rows.databases import make_backup
from tests.support.rows.hosts import fall_silent, make_agent, make_control, make_on
from tests.support.rows.pages import words

HOST = "/api/v1/hosts/agent1/"
READS = ["hosts/", "hosts/agent1/"]
ACTS = [f"hosts/agent1/{action}/" for action in ("drain", "undrain", "write-off")]


@pytest.fixture
def api(api_as, operator, agents):
    return api_as(operator)


def test_only_operators_see_or_change_hosts(agents, owner, api_as, browse_as):
    api, browser = api_as(owner), browse_as(owner)
    answers = [
        *(api.get(f"/api/v1/{route}") for route in [*READS, "hosts/limits/", "hosts/agent1/members/"]),
        *(api.post(f"/api/v1/{route}") for route in ACTS),
        *(browser.get(f"/{route}") for route in [*READS, "hosts/agent1/edit/"]),
        *(browser.post(f"/{route}") for route in [*ACTS, "hosts/agent1/edit/", "hosts/agent1/remove/"]),
        api.patch(HOST, {"zone": "x"}, format="json"),
        api.delete(HOST),
    ]
    assert {answer.status_code for answer in answers} == {403}


def test_a_warning_shows_its_command_as_code_and_a_name_as_text(browse_as, operator, agents):
    Host.objects.update(backup_store="")
    Host.objects.filter(pk=agents[0].pk).update(name="<b>")
    page = browse_as(operator).get("/hosts/").text
    assert "run <code>changeover upload_backups</code> there" in page
    assert "<b>" not in page


def test_the_list_has_each_hosts_state_and_load(api, agents, team):
    make_on(team, [agents[0], agents[0], agents[1]])
    make_on(team, agents[:1], "failed", state="failed")
    fall_silent(agents[1])
    api.post("/api/v1/hosts/agent3/drain/")
    listed = [(h["state"], h["members"], h["used_mb"]) for h in api.get("/api/v1/hosts/").json()["results"]]
    assert listed == [("active", 3, 2048), ("silent", 1, 1024), ("draining", 0, 0), ("active", 0, 0)]


def test_an_edit_is_cleaned_and_told(api, operator):
    answer = api.patch(HOST, {"zone": ' "Rack  7" ', "capacity_mb": None}, format="json").json()
    assert (answer["zone"], answer["capacity_mb"]) == ("rack 7", None)
    assert Event.objects.get(kind="host.changed").actor == operator
    for wrong in ({"capacity_mb": -1}, {"capacity_mb": 10**12}, {"zone": "z" * 65}, {"address": "10.0.0.7"}):
        assert api.patch(HOST, wrong, format="json").status_code == 400


def test_only_a_silent_host_is_written_off_and_it_stays_closed(api, agents):
    assert api.post(f"{HOST}write-off/").json()["code"] == "host_reports"
    fall_silent(agents[0])
    assert api.post(f"{HOST}write-off/").json()["state"] == "written_off"
    assert api.post(f"{HOST}undrain/").json()["code"] == "written_off"


def test_only_an_agent_with_neither_members_nor_backups_is_removed(api, agents, team):
    database = make_on(team, agents[:1])
    backup = make_backup(database, member="10.0.0.1:20000")
    assert api.delete(f"/api/v1/hosts/{make_control().pk}/").json()["code"] == "control_plane"
    assert api.delete(HOST).json()["code"] == "host_not_empty"
    agents[0].members.all().delete()
    assert api.delete(HOST).json()["code"] == "host_keeps_backups"
    backup.delete()
    assert api.delete(HOST).status_code == 204
    assert api.get(HOST).status_code == 404


def test_the_page_tells_what_does_not_span_hosts_once_there_are_two(team, operator, browse_as):
    make_on(team, [make_control()] * 3)
    browser = browse_as(operator)
    assert "loopback" not in words(browser.get("/hosts/"))
    make_agent(1, name="<b>far</b>")
    said = words(browser.get("/hosts/"))
    assert "control listens only on 127.0.0.1" in said
    assert "Listening only on 127.0.0.1: 1 deployment." in said
    assert "Backups are kept on local disk on <b>far</b> and control." in said


def test_an_operator_edits_drains_and_removes_a_host_on_its_page(agents, team, operator, browse_as):
    make_on(team, agents[:1])
    browser = browse_as(operator)
    form = {"name": "birch", "zone": "B", "capacity_mb": "8192"}
    assert "1,024 of 8,192 MB" in words(browser.post("/hosts/agent1/edit/", form, follow=True))
    drained = words(browser.post("/hosts/agent1/drain/", follow=True))
    assert "0 moved, 0 moving, 0 waiting, 1 staying" in drained
    assert "Convert it to a replica set" in drained
    assert browser.post("/hosts/agent1/remove/").url == "/hosts/agent1/"
    assert "birch Active" in words(browser.post("/hosts/agent1/undrain/", follow=True))
    assert "Removed agent-2." in words(browser.post("/hosts/agent2/remove/", follow=True))
    assert not Host.objects.filter(pk="agent2").exists()


@pytest.mark.parametrize("route", ["/hosts/", "/hosts/agent1/", "/api/v1/hosts/", HOST, f"{HOST}members/"])
def test_more_hosts_and_members_take_no_more_queries(api, agents, team, operator, browse_as, route):
    client = api if route.startswith("/api") else browse_as(operator)
    edits.drain(operator, agents[0])
    counts = []
    for size in (1, 8):
        for number in range(size):
            make_on(team, [agents[0], make_agent(10 * size + number)], f"{size}-{number}")
        client.get(route)
        with CaptureQueriesContext(connection) as queries:
            assert client.get(route).status_code == 200
        counts.append(len(queries))
    assert counts[0] == counts[1] <= 20
