"""What operators see and set."""

import json
import os
import subprocess
import sys

import pytest
from django.core.management import call_command
from django.utils import timezone

from alerts.models import Alert
from controlplane.accounts.events import record_event
from controlplane.celery import app
from controlplane.refusals import Refusal
from fleet import alert_sources, tasks
from fleet.campaigns import previews, requests
from fleet.heroku import client, platform
from provisioning.models import Database
from tests.support.add_ons import database_of, end_operations, move_member, resource_of, uri_of
from tests.support.campaigns.scene import Scene
from tests.support.heroku import MANIFEST, Answer, error
from tests.support.rows.databases import make_database
from tests.support.stack import CHECKOUT, Stack

SECRETS = {f"CHANGEOVER_HEROKU_{name}": value for name, value in (MANIFEST | {"CLIENT_SECRET": "s"}).items()}
URLS = {f"CHANGEOVER_HEROKU_{name}_URL": "https://heroku.invalid" for name in ("API", "TOKEN")}


def fall_behind(add_on, heroku, wait):
    heroku.standing["push"] = error(503, "unavailable")
    move_member(add_on)
    record_event(database_of(add_on), "database_user.changed", "Something has happened.")
    wait()


def test_a_failing_push_is_shown_and_can_be_sent_at_once(add_ons, heroku, wait, operator, browse_as, api_as):
    add_on, well = add_ons.provisioned(), add_ons.provisioned()
    browser, api, visitor = browse_as(operator), api_as(operator), add_ons.signed_on(add_on)
    users = f"/databases/{database_of(add_on).pk}/users/"
    fall_behind(add_on, heroku, wait)
    text = browser.get("/heroku/").text
    assert "Setting MONGODB_URI: Heroku answered HTTP 503 (unavailable)." in text
    assert (well.name in text, well.name in browser.get("/heroku/?all").text) == (False, True)
    assert [row["id"] for row in api.get("/api/v1/heroku-resources/?failing=true").json()["results"]] == [
        add_on.id
    ]
    assert "would lock the app out" in visitor.get(users).text
    assert (
        visitor.get("/heroku/").status_code == visitor.post(f"/heroku/{add_on.id}/push/").status_code == 403
    )

    heroku.standing.clear()
    browser.post(f"/heroku/{add_on.id}/push/")
    assert api.post(f"/api/v1/heroku-resources/{well.id}/push/").status_code == 202
    wait()
    assert (add_on.uri, len(well.pushes)) == (uri_of(add_on), 2)
    assert "Nothing is failing" in browser.get("/heroku/").text
    assert "would lock the app out" not in visitor.get(users).text


def test_operators_get_one_alert_after_five_minutes_of_failures(scene, add_ons, heroku):
    for add_on in (add_ons.provisioned(), add_ons.provisioned()):
        fall_behind(add_on, heroku, tasks.tend_heroku)
    alerts = Alert.objects.open().filter(kind="heroku_behind")
    scene.tick(290)
    assert not alerts.exists()
    scene.tick(20)
    assert (alerts.get().team, alerts.get().severity) == (None, "critical")
    heroku.standing.clear()
    tasks.tend_heroku()
    scene.run(20)
    assert not alerts.exists()


@pytest.mark.parametrize("plan", ["sandbox", "single"])
def test_operators_hear_of_a_deprovision_whose_delete_failed(scene, add_ons, plan, operator, browse_as):
    add_on = add_ons.provisioned(plan)
    add_ons.deprovision(add_on)
    tasks.compare_heroku()
    assert not resource_of(add_on).failing_since
    end_operations(add_on, "failed", "The final backup failed.")
    tasks.compare_heroku()
    scene.tick(310)
    assert "The final backup failed." in Alert.objects.open().get(kind="heroku_behind").summary
    assert f"/databases/{database_of(add_on).pk}/" in browse_as(operator).get("/heroku/").text
    Database.objects.filter(heroku_resource=add_on.id).update(deleted_at=timezone.now())
    tasks.compare_heroku()
    assert not resource_of(add_on).failing_since


def test_a_campaign_tells_the_owners_at_heroku_and_nobody_that_a_sign_on_named(
    add_ons, wait, operator, mailbox, time_machine
):
    old = {"options": {"version": "7.0"}}
    team = {
        "b@example.com": "admin",
        "a@example.com": "owner",
        "c@example.com": "member",
        "nonsense": "admin",
    }
    own, of_team = add_ons.provisioned(**old), add_ons.provisioned("single", team=team, **old)
    add_ons.signed_on(own, email="stranger@example.com")
    scene = Scene(operator, time_machine)
    assert previews.preview(requests.draft("8.0")).verdicts["would_fail"] == 0
    assert scene.start(canaries=0, max_per_host=2)
    assert previews.preview(scene.campaign).teams_without_owner == 0
    told = {message["To"]: message.get_content() for message in mailbox.messages}
    assert set(told) == {"ada@example.com", "a@example.com, b@example.com"}
    assert f"the Heroku app that has the add-on {own.name}." in told["ada@example.com"]
    assert of_team.name not in told["ada@example.com"]


def test_until_its_owner_is_known_a_campaign_leaves_an_add_on_alone(
    add_ons, heroku, wait, operator, mailbox, time_machine
):
    heroku.standing["app"] = Answer(503)
    add_on = add_ons.provisioned(options={"version": "7.0"})
    scene = Scene(operator, time_machine)
    assert (scene.start(), resource_of(add_on).failing_since) == ([], None)
    preview = previews.preview(scene.campaign)
    assert (preview.teams_without_owner, preview.verdicts["would_fail"]) == (1, 1)
    heroku.standing.clear()
    wait(600)
    assert resource_of(add_on).contacts == ["ada@example.com"]


def test_an_app_that_changes_hands_is_noticed_within_a_day(add_ons, heroku, wait):
    add_on = add_ons.provisioned()
    add_on.owner, add_on.team = "acme@example.com", {}
    heroku.standing["members"] = error(403, "forbidden")
    wait(24 * 3600)
    assert resource_of(add_on).contacts == ["acme@example.com"]


def test_admins_are_found_on_every_page_of_a_large_team(add_ons):
    team = {f"user-{n}@example.com": "admin" if n in (0, 250, 449) else "member" for n in range(450)}
    contacts = resource_of(add_ons.provisioned(team=team)).contacts
    assert contacts == [f"user-{n}@example.com" for n in (0, 250, 449)]


def test_a_list_that_never_ends_is_given_up(add_ons, heroku):
    heroku.standing["members"] = Answer(206, [], {"Next-Range": "id ]0..; max=200"})
    resource = resource_of(add_ons.provisioned(team={}))
    assert (resource.state, resource.contacts) == ("provisioned", [])
    assert heroku.calls.count("members") == client.MAX_PAGES


def test_the_manifest_names_routes_that_answer(add_ons, heroku, settings, capsys):
    with pytest.raises(Refusal, match="only https"):
        call_command("heroku_manifest")
    settings.PUBLIC_URL = "https://db.example.com"
    call_command("heroku_manifest")
    manifest = json.loads(capsys.readouterr().out)
    assert (manifest["id"], manifest["api"]["password"]) == (MANIFEST["ID"], MANIFEST["PASSWORD"])
    assert set(manifest["api"]["config_vars"]) >= set(add_ons.provisioned().config)
    assert set(manifest["api"]["requires"]) == {"many_per_app", "attachable"}
    assert manifest["api"]["production"] == {
        "base_url": "https://db.example.com/heroku/resources",
        "sso_url": "https://db.example.com/heroku/sso",
    }


def test_without_its_settings_there_is_no_route_task_or_query(
    team, operator, browse_as, api_as, settings, django_assert_num_queries
):
    database, browser = make_database(team), browse_as(operator)
    assert {browser.post(path).status_code for path in ("/heroku/sso", "/heroku/resources")} == {404}
    assert (
        browser.get("/heroku/").status_code
        == api_as(operator).get("/api/v1/heroku-resources/").status_code
        == 404
    )
    assert "Heroku" not in browser.get(f"/databases/{database.pk}/admin/").text
    assert "heroku" not in str(app.conf.beat_schedule)
    with django_assert_num_queries(1):
        assert list(alert_sources.heroku_behind(timezone.now())) == []
        record_event(database, "database_user.changed", "Something has happened.")


def read_settings(env, shown="HEROKU_PASSWORD, 'heroku' in str(app.conf.beat_schedule)"):
    """It only reads them, and connects to nothing."""
    script = (
        "from controlplane.settings import *\n"
        "from controlplane.workers import app, declarations, thread_count\n"
        f"import django; django.setup(); declarations(); print({shown})"
    )
    env = env | {"DJANGO_SETTINGS_MODULE": "controlplane.settings"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=env, cwd=CHECKOUT, capture_output=True, text=True, timeout=60
    )
    return (done.stdout or done.stderr).strip()


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"CHANGEOVER_HEROKU_PASSWORD": ' "$HOME"\n'}, "$HOME True"),
        ({"CHANGEOVER_HEROKU_CLIENT_SECRET": ""}, "$the-password False"),
        ({"CHANGEOVER_HEROKU_SSO_SALT": " "}, "also needs CHANGEOVER_HEROKU_SSO_SALT."),
        ({"CHANGEOVER_HEROKU_TOKEN_URL": "http://127.0.0.1.invalid"}, "TOKEN_URL must be an https address"),
    ],
)
def test_settings_are_read_as_pasted_or_refused_by_name(changes, outcome):
    assert outcome in read_settings(os.environ | SECRETS | URLS | changes)


def test_every_operations_worker_has_threads_for_heroku():
    env = os.environ | SECRETS | URLS | {"CHANGEOVER_WORKER_PROCESSES": "2"}
    assert read_settings(env, "[thread_count(name) for name in ('operations', *WORKER_COPIES)]") == "[40, 40]"


def test_no_test_can_reach_heroku_by_leaving_its_address_out(settings):
    assert settings.HEROKU_API_URL == settings.HEROKU_TOKEN_URL == ""
    with pytest.raises(platform.CallFailed, match="UnsupportedProtocol"):
        platform.exchange("grant")
    with Stack(env=SECRETS | {"DATABASE_URL": ""}, versions=None, autostart=False) as stack:
        for env in (os.environ | SECRETS, stack.env):
            assert "CHANGEOVER_HEROKU_API_URL must be an https address" in read_settings(env)
