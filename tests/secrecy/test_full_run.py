"""After a run that uses every kind of secret, none is anywhere but where it is given out on purpose."""

import json
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pymongo
import pytest
import redis

from tests.secrecy import known
from tests.secrecy.traces import Recorder
from tests.support.alerts.live import NEW, OLD, live_stack
from tests.support.alerts.receiver import TOKEN, Receiver
from tests.support.backups import back_up, made_by, succeeded
from tests.support.databases import Hosted
from tests.support.heroku import Answer, HerokuServer
from tests.support.identity_provider import CLIENT, identity_provider
from tests.support.name_server import NameServer
from tests.support.namespaces import Namespace
from tests.support.pagerduty import Answer as PagerDutyAnswer
from tests.support.pings import PingServer
from tests.support.plain_set import PlainSet
from tests.support.processes import free_port
from tests.support.programs import shared_mongod
from tests.support.servers import postgresql, redis_server, s3_server
from tests.support.two_factor import code_for
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("secrecy")]

# A real routing key, which the run also puts wherever a user or another program can put text.
DECOY = "dec0" * 8
KINDS = {"logs", "argv", "rows", "Redis", "mail", "PagerDuty", "pages"}
GIVEN_OUT = {
    ("the first password", "logs", "up.log"),
    ("PastQuery.text", "pages", "/databases/<uuid:pk>/console/history/"),
    ("PastQuery.text", "pages", "/api/v1/databases/<uuid:pk>/query-history/"),
    *(
        ("DatabaseUser.password", "pages", route)
        for route in (
            "/databases/<uuid:pk>/",
            "/databases/<uuid:pk>/users/",
            "/api/v1/databases/<pk>/connection/",
            "/api/v1/databases/<pk>/snippets/",
            "/api/v1/databases/<pk>/users/<name>/connection/",
        )
    ),
}


@pytest.fixture(
    scope="module", params=["in the home", pytest.param("PostgreSQL and S3", marks=pytest.mark.slow)]
)
def recorded(request):
    is_whole = request.param != "in the home"
    with ExitStack() as cleanup:
        enter = cleanup.enter_context
        heroku, source = enter(HerokuServer()), enter(PlainSet(shared_mongod(NEW), [{}], auth=True))
        pings = enter(PingServer())
        pings.status = 500
        settings = heroku.env | pings.env | {"REDIS_URL": enter(redis_server()).url}
        # Nothing listens there, so that the errors which could quote the key are written too.
        settings |= NameServer("127.0.0.1", free_port(), secrets.token_hex(20), None).env
        if is_whole:
            settings |= enter(s3_server()).env | {"DATABASE_URL": enter(postgresql()).url}

        def before_start(stack):
            give_mail_a_login(stack)
            given = CLIENT | {
                "issuer": enter(identity_provider(stack.url)).url,
                "signup_domains": "example.com",
            }
            stack.env |= {f"CHANGEOVER_OIDC_{name.upper()}": value for name, value in given.items()}

        live = enter(live_stack(before_start=before_start, **settings))
        with Recorder(live.stack) as recorder:
            theirs = Namespace(source, "theirs")
            theirs.database.orders.insert_one({})
            # It runs beside the add-on's work.
            migration = bring_in(live, "migrate", theirs).json()
            hosted = host_an_add_on(live, heroku)
            copied = hosted_by(live, succeeded(live.stack, bring_in(live, "copy-in", theirs)))
            migrated = cut_over(live, migration)
            if is_whole:
                enter(made_by(copied, "clone", plan="production"))
            watched = page_about(live, source, enter(Receiver()))
            plant_the_decoy(recorder, hosted)
            remember_a_query(live, hosted)
            sign_on(live)
            browser = live.stack.browser()
            add_an_authenticator_app(browser)
            recorder.read_pages(browser, ids_in(live, [hosted, watched, migrated]))
        recorder.read_rows()
        recorder.read_messages(live)
        recorder.secrets |= {
            *known.in_settings(live.stack),
            ("the first password", live.stack.login[1]),
            ("a webhook's token", TOKEN),
            ("an API token", live.stack.api.headers["Authorization"].split()[1]),
        }
    return recorder


def give_mail_a_login(stack):
    stack.env["EMAIL_URL"] = stack.env["EMAIL_URL"].replace("://", "://changeover:the%2Fmail%20password@")


def host_an_add_on(live, heroku):
    # Errors are where secrets tend to be quoted.
    for call in ("token", "push"):
        heroku.answers[call].append(Answer(503))
    hosted = live.order_add_on(heroku, "single", OLD)
    succeeded(live.stack, hosted.post("tls", mode="optional"))
    succeeded(live.stack, hosted.post("change-version", version=NEW))
    live.call("POST", f"databases/{hosted.id}/users/app/rotate/", {})
    back_up(hosted)
    return hosted


def bring_in(live, action, theirs):
    body = {"name": action, "plan": "single", "version": NEW, "uri": theirs.uri}
    answer = live.stack.api.post(f"databases/{action}/", json=body)
    assert answer.is_success, answer.text
    return answer


def hosted_by(live, operation):
    return Hosted(live.stack, operation["database"], operation["deployment"])


def cut_over(live, migration):
    route = f"operations/{migration['id']}/"
    until(lambda: (seen := live.stack.api.get(route).json())["awaiting"] or seen["finished_at"], timeout=300)
    return hosted_by(live, succeeded(live.stack, live.stack.api.post(f"{route}cut-over/", json={})))


def remember_a_query(live, hosted):
    """It is refused before MongoDB gets it, whose own log quotes a query if that happens to be slow."""
    body = {"collection": "orders", "filter": f"{{card: '{secrets.token_hex(16)}'}}", "columns": ["card"]}
    answer = live.stack.api.post(f"databases/{hosted.id}/export/", json=body | {"format": "json"})
    assert answer.status_code == 400, answer.text


def submit(browser, path, page, **form):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
    return browser.post(path, data=form | {"csrfmiddlewaretoken": token})


def sign_on(live):
    """Once with a code that the provider refuses, for the error, and once with the right one."""
    claims = json.dumps({"sub": "1", "email": "ada@example.com", "email_verified": True})
    for wrong, status in (({"code": "wrong"}, 503), ({}, 302)):
        with httpx.Client(base_url=live.stack.url, trust_env=False, timeout=60) as browser:
            started = submit(browser, "/accounts/oidc/login/", browser.get("/accounts/oidc/login/"))
            form = browser.get(started.headers["Refresh"].removeprefix("0; url="), follow_redirects=True)
            resumed = browser.post(form.url, data={"claims": claims}).headers["Location"]
            callback = httpx.URL(browser.get(resumed).headers["Location"])
            assert browser.get(callback.copy_merge_params(wrong)).status_code == status


def add_an_authenticator_app(browser):
    page = browser.get(path := "/accounts/authenticator-app/")
    key = re.search(r'id="totp-key">(\w+)', page.text)[1]
    assert submit(browser, path, page, code=code_for(key)).status_code == 302


def page_about(live, source, receiver):
    live.add_channels()
    hook = live.call("POST", "alert-channels/", {"kind": "webhook", "url": receiver.url})
    live.call("POST", f"alert-channels/{hook['id']}/rotate-secret/", {})
    receiver.answers.append(PagerDutyAnswer(500, f"Cannot POST {receiver.url}"))
    live.call("POST", "alert-channels/", {"kind": "pagerduty", "routing_key": DECOY})
    live.pagerduty.answers.append(PagerDutyAnswer(500))
    watched = live.watch(DECOY, source)
    watched.tune("member_down", hold_seconds=0)
    source.members[0].kill()
    until(lambda: len(watched.deliveries(state="sent")) >= 4, timeout=180, interval=0.5)
    source.members[0].restart()
    return watched.hosted


def plant_the_decoy(recorder, hosted):
    """It has reached the other places as the watched database's name."""
    with pymongo.MongoClient(hosted.uri, appname=DECOY, timeoutMS=60_000) as client:
        client.admin.command("ping")
    with redis.Redis.from_url(recorder.stack.env["REDIS_URL"], socket_timeout=60) as client:
        client.echo(DECOY)
    command = [sys.executable, "-c", "import sys; sys.stdin.read()", f"{recorder.stack.home}/", DECOY]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        until(lambda: ("argv", " ".join(command)) in recorder.texts)


def ids_in(live, databases):
    def of(route):
        return [row["id"] for row in live.listed(f"{route}/")]

    listed = ("operations", "backups", "teams", "alerts", "alert-channels", "deliveries", "hosts")
    return {route: of(route) for route in (*listed, "heroku-resources")} | {
        "databases": [database.id for database in databases],
        "deployments": [database.deployment_id for database in databases],
        "settings": of("alert-channels"),
        "users": ["app"],
    }


def test_the_run_has_a_secret_for_every_encrypted_column_and_secret_setting(recorded):
    """A new one fails here, until the run makes use of it."""
    names = {name for name, _ in recorded.secrets} | known.encrypted_columns().keys()
    assert names - {name for name, secret in recorded.secrets if secret} == set()
    assert {"ENCRYPTION_KEY", "HEROKU_SSO_SALT", "EMAIL_URL", "REDIS_URL"} < names


def test_no_secret_is_anywhere_but_where_it_is_given_out(recorded):
    found = {leak[:3] for leak in recorded.leaks() if leak.secret != DECOY}
    # MongoDB logs the write of a brought user if that is slow. The Logs page hides that line.
    in_mongod_log = {
        (name, kind, place)
        for name, kind, place in found
        if (name, kind) == ("DatabaseUser.credentials", "logs") and re.match(r"members/[^/]+/log/", place)
    }
    assert found - in_mongod_log == GIVEN_OUT


def test_the_search_finds_a_secret_in_every_kind_of_place(recorded):
    assert {leak.kind for leak in recorded.leaks() if leak.secret == DECOY} == KINDS


def test_the_search_has_seen_the_members_the_jobs_and_the_pages(recorded):
    command_lines = "\n".join(place for kind, place in recorded.texts if kind == "argv")
    for program in ("mongod --config", "gunicorn", "celery", "jobs.backup", "jobs.copy_in", "jobs.canary"):
        assert program in command_lines
    assert sum(kind == "pages" for kind, _ in recorded.texts) > 100
    assert '{"callbacks"' in recorded.texts["Redis", "LPUSH"], "No task's body was decoded."
