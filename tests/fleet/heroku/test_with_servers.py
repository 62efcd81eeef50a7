"""A real stack and real servers, before a server that plays Heroku."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch
from urllib.parse import urlsplit

import httpx
import pymongo
import pytest
from playwright.sync_api import expect

from tests.fixtures.stack import BRISK
from tests.support.browser import await_state, button, fits_a_phone, open_tab
from tests.support.databases import Hosted
from tests.support.heroku import CLIENT_SECRET, MANIFEST, Answer, HerokuServer, basic
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow]

OLD, NEW = "7.0.34", "8.0.23"


class Site:
    def __init__(self, heroku, stack):
        self.heroku, self.stack = heroku, stack

    def send(self, method, path="", body=None, times=4):
        """Several times at once. Returns the statuses."""

        def call(_):
            url, headers = f"{self.stack.url}/heroku/resources{path}", {"Authorization": basic()}
            return httpx.request(method, url, json=body, headers=headers, timeout=60, trust_env=False)

        with ThreadPoolExecutor(times) as pool:
            responses = list(pool.map(call, range(times)))
        print(*(response.text for response in responses))
        return {response.status_code for response in responses}

    def provisioned(self, plan):
        add_on = self.heroku.add(plan, options={"version": OLD})
        assert self.send("POST", body=add_on.order) == {202}
        until(lambda: add_on.state == "provisioned", timeout=180)
        (database,) = self.stack.api.get("databases/", params={"name": add_on.name}).json()["results"]
        return add_on, Hosted(self.stack, database["id"], database["deployment"])

    def deprovision(self, add_on, hosted):
        assert self.send("DELETE", f"/{add_on.id}") == {204}
        (delete,) = [operation for operation in hosted.operations if operation["kind"] == "delete"]
        assert self.stack.wait(delete)["state"] == "succeeded"
        events = self.stack.api.get("events/", params={"database": hosted.id}).text
        assert "heroku.deprovisioned" in events
        secrets = [add_on.grant, add_on.access, add_on.refresh, CLIENT_SECRET, MANIFEST["PASSWORD"]]
        secrets += [MANIFEST["SSO_SALT"], *(urlsplit(uri).password for uri in add_on.pushes)]
        assert [secret for secret in secrets if secret in events + self.stack.log] == []

    def kept_orders(self, hosted):
        """As an operator restores them from the last backup."""
        api = self.stack.api
        backups = api.get(f"databases/{hosted.id}/backups/").json()["results"]
        (last,) = [backup["id"] for backup in backups if backup["occasion"] == "before_delete"]
        body = {"name": "back", "backup": last}
        restore = self.stack.wait(api.post(f"databases/{hosted.id}/restore/", json=body))
        assert restore["state"] == "succeeded", restore["reason"]
        restored = Hosted(self.stack, restore["database"], restore["deployment"])
        return orders_at(restored.uri)


@pytest.fixture(scope="module")
def site():
    with (
        HerokuServer() as heroku,
        Stack(env=BRISK | heroku.env | {"CHANGEOVER_LAST_BACKUP_DAYS": 14}) as stack,
    ):
        heroku.sso_url = f"{stack.url}/heroku/sso"
        yield Site(heroku, stack)
        assert not heroku.malformed
        assert "Traceback" not in stack.log


def orders_at(uri, *new):
    with pymongo.MongoClient(uri, timeoutMS=30_000) as client:
        orders = client.get_default_database().orders
        for name in new:
            orders.insert_one({"_id": name})
        return orders.distinct("_id")


def change_version(page):
    open_tab(page, "Admin")
    assert fits_a_phone(page)
    page.get_by_label("Version", exact=True).select_option(NEW)
    button(page, "Change Version").click()
    button(page, f"Confirm: change to {NEW}").click()
    await_state(page, "Succeeded")


def sign_on(page, site, add_on):
    page.on("dialog", lambda question: question.accept())
    page.goto(site.heroku.dashboard_of(add_on))
    button(page, "Open").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(add_on.name)


def test_an_add_on_is_provisioned_entered_upgraded_and_removed(site, page):
    site.heroku.answers["push"].append(Answer(503))
    add_on, hosted = site.provisioned("single")
    assert orders_at(add_on.uri, "first") == ["first"]

    sign_on(page, site, add_on)
    change_version(page)
    assert (hosted.versions, len(add_on.pushes)) == ([NEW], 1)
    open_tab(page, "Users")
    button(page, "Rotate the password of app").click()
    until(lambda: len(add_on.pushes) == 2)
    assert add_on.uri == hosted.uri
    assert orders_at(add_on.uri) == ["first"]

    (server,) = hosted.servers
    site.deprovision(add_on, hosted)
    assert not server.folder.exists()
    page.reload()
    expect(button(page, "Log in")).to_be_visible()
    assert site.kept_orders(hosted) == ["first"]


def test_the_app_follows_a_conversion_and_new_members_and_writes_through_a_version_change(site, page):
    add_on, hosted = site.provisioned("single")
    orders_at(add_on.uri, "first")
    assert site.send("PUT", f"/{add_on.id}", {"plan": "large"}) == {200}
    until(lambda: all(operation["finished_at"] for operation in hosted.operations), timeout=300, interval=1)
    assert {operation["state"] for operation in hosted.operations} == {"succeeded"}
    assert hosted.api.get(f"databases/{hosted.id}/").json()["plan"] == "large"
    until(lambda: add_on.uri == hosted.uri)
    assert site.send("PUT", f"/{add_on.id}", {"plan": "production"}) == {200}
    until(lambda: hosted.api.get(f"databases/{hosted.id}/").json()["plan"] == "production", timeout=120)
    assert (add_on.uri.count(","), "replicaSet=" in add_on.uri) == (2, True)

    # While Heroku is away, and with a worker and its messages lost.
    with patch.dict(site.heroku.standing, push=Answer(None)):
        assert hosted.run("members")["state"] == "succeeded"
        until(lambda: site.stack.api.get(f"heroku-resources/{add_on.id}/").json()["failing_since"])
        site.stack.kill_worker()
        site.stack.flush_redis()
    until(lambda: add_on.uri == hosted.uri, timeout=180)
    assert add_on.uri.count(",") == 3
    assert [orders_at(uri) for uri in add_on.pushes] == [["first"]] * len(add_on.pushes)

    pushes = list(add_on.pushes)
    with Writer(add_on.uri) as writer:
        sign_on(page, site, add_on)
        change_version(page)
    assert (writer.lost, writer.errors, add_on.pushes) == ([], [], pushes)
    hosted.forget_servers()
    assert hosted.versions == [NEW] * 4
    site.deprovision(add_on, hosted)


def test_an_app_works_at_every_step_while_tls_is_turned_on(site, page, tmp_path, monkeypatch):
    add_on, hosted = site.provisioned("single")
    monkeypatch.chdir(tmp_path)
    assert hosted.run("tls", mode="optional")["state"] == "succeeded"
    assert orders_at(add_on.uri, "plain") == ["plain"]

    sign_on(page, site, add_on)
    line = page.locator("#heroku-ca-file code.uri").inner_text()
    assert fits_a_phone(page)
    assert (hosted.post("tls", mode="required").json()["code"], len(add_on.pushes)) == ("would_disconnect", 1)
    button(page, "The line is deployed: send the new string").click()
    until(lambda: "tls=true" in add_on.uri)
    subprocess.run(["/bin/sh", "-c", line], env=add_on.config, check=True, timeout=60)
    assert orders_at(add_on.uri) == ["plain"]
    assert hosted.run("tls", mode="required")["state"] == "succeeded"
    assert (orders_at(add_on.uri), len(add_on.pushes)) == (["plain"], 2)
    site.deprovision(add_on, hosted)


def test_a_sandbox_is_restorable_after_its_deprovision_and_its_neighbour_untouched(site):
    (add_on, hosted), (neighbour, _) = site.provisioned("sandbox"), site.provisioned("sandbox")
    orders_at(add_on.uri, "first")
    orders_at(neighbour.uri, "theirs")
    site.deprovision(add_on, hosted)
    with pytest.raises(pymongo.errors.OperationFailure, match="Authentication failed"):
        orders_at(add_on.uri)
    assert (orders_at(neighbour.uri), site.kept_orders(hosted)) == (["theirs"], ["first"])
