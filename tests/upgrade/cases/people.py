"""Accounts, pages and alerts."""

import re
from html import unescape

import httpx

from tests.support.pagerduty import KEY
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.stack import NO_KEPT_CONNECTIONS, log_in
from tests.support.waiting import until
from tests.upgrade.installation import OLD, PATIENCE_SECONDS

PASSWORD = "a long enough password"
ID = re.compile(r"[0-9a-f-]{32,}|\d+")


def browser(home):
    return httpx.Client(base_url=home.stack.url, timeout=60, trust_env=False, limits=NO_KEPT_CONNECTIONS)


def join(client, link):
    hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', client.get(link).text)
    assert client.post(link, data=dict(hidden, password1=PASSWORD, password2=PASSWORD)).status_code == 302


def accounts(home, name):
    owner = home.stack.api_as("owner@example.com")
    route = f"teams/{home.team_of('owner@example.com')}/"
    accepted, waiting = (
        home.post(f"{route}invitations/", owner, email=f"{role}@example.com", role=role)["link"]
        for role in ("viewer", "member")
    )
    foreign = home.get("me/")["teams"][0]
    with browser(home) as session, browser(home) as newcomer, browser(home) as other_browser:
        join(session, accepted)
        yield
        assert session.get(f"/{route}").status_code == 200
        log_in(other_browser, "viewer@example.com", PASSWORD)
        join(newcomer, waiting)
    roles = {
        teammate["email"]: teammate["role"] for teammate in home.get(f"{route}members/", owner)["results"]
    }
    assert roles == {f"{role}@example.com": role for role in ("owner", "member", "viewer")}
    assert owner.get(f"teams/{foreign['id']}/").status_code == 404


def pages(home, name):
    """Follows links over the other cases' rows: three addresses of each form, ids and numbers apart."""
    yield
    waiting, seen, by_form = ["/"], {"/"}, {}
    while waiting:
        response = home.pages.get(path := waiting.pop(0), follow_redirects=False)
        assert response.status_code < 500, path
        for link in map(unescape, re.findall(r'<a [^>]*href="(/[^"#?]*)', response.text)):
            if link not in seen and len(same := by_form.setdefault(ID.sub("ID", link), [])) < 3:
                seen.add(link)
                same.append(link)
                waiting.append(link)
        if response.is_redirect and (link := response.headers["Location"]) not in seen:
            seen.add(link)
            waiting.append(link)
    assert {"/databases/ID/", "/operations/ID/", "/alerts/ID/"} <= by_form.keys()


def open_alert(home, name):
    """It is not sent again, its incident is resolved, and its 12 hours hold when it comes back."""
    team = home.team_of("paged@example.com")
    home.post("alert-channels/", team=team, kind="pagerduty", routing_key=KEY)
    home.post("alert-channels/", team=team, kind="email", address="oncall@example.com")

    def listed(route, state):
        return home.get(f"{route}/?database={database}&state={state}")["results"]

    def wait(condition):
        return until(condition, PATIENCE_SECONDS / 4, interval=0.5)

    def told():
        mails = [message for message in home.mailbox.messages if message["To"] == "oncall@example.com"]
        return [event["event_action"] for event in home.pagerduty.events if event["routing_key"] == KEY], len(
            mails
        )

    with PlainSet(shared_mongod(OLD), layout=None) as watched:
        (server,) = watched.members
        database = home.post("deployments/watch/", team=team, name=name, uri=watched.uri())["database"]
        rules = f"databases/{database}/alert-rules/"
        for kind in ("disk_full", "cpu"):  # They would be about the machine.
            home.call("PATCH", f"{rules}{kind}/", enabled=False)
        home.call("PATCH", f"{rules}member_down/", hold_seconds=0, clear_seconds=0)
        server.kill()
        wait(lambda: len(listed("deliveries", "sent")) == 2)
        (alert,) = listed("alerts", "firing")
        yield
        assert [found["id"] for found in listed("alerts", "firing")] == [alert["id"]]
        server.restart()
        wait(lambda: not home.pagerduty.incidents)
        server.kill()
        wait(lambda: len(listed("deliveries", "metered")) == 2)
    assert told() == (["trigger", "resolve"], 1)
