"""After a run that uses every kind of secret, none is anywhere but where it is given out on purpose."""

import secrets
import subprocess
import sys
from contextlib import ExitStack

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
from tests.support.name_server import NameServer
from tests.support.namespaces import Namespace
from tests.support.pagerduty import Answer as PagerDutyAnswer
from tests.support.pings import PingServer
from tests.support.plain_set import PlainSet
from tests.support.processes import free_port
from tests.support.programs import shared_mongod
from tests.support.servers import postgresql, redis_server, s3_server
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("secrecy")]

# A real routing key, which the run also puts wherever a user or another program can put text.
DECOY = "dec0" * 8
KINDS = {"logs", "argv", "rows", "Redis", "mail", "PagerDuty", "pages"}
GIVEN_OUT = {
    ("the first password", "logs", "up.log"),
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
        heroku, source = enter(HerokuServer()), enter(PlainSet(shared_mongod(NEW), None, auth=True))
        pings = enter(PingServer())
        pings.status = 500
        settings = heroku.env | pings.env | {"REDIS_URL": enter(redis_server()).url}
        # Nothing listens there, so that the errors which could quote the key are written too.
        settings |= NameServer("127.0.0.1", free_port(), secrets.token_hex(20), None).env
        if is_whole:
            settings |= enter(s3_server()).env | {"DATABASE_URL": enter(postgresql()).url}
        live = enter(live_stack(before_start=give_mail_a_login, **settings))
        with Recorder(live.stack) as recorder:
            hosted = host_an_add_on(live, heroku)
            copied = copy_in(live, source)
            if is_whole:
                enter(made_by(copied, "clone", plan="production"))
            watched = page_about(live, source, enter(Receiver()))
            plant_the_decoy(recorder, hosted)
            recorder.read_pages(live.stack.browser(), ids_in(live, [hosted, watched]))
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


def copy_in(live, source):
    theirs = Namespace(source, "theirs")
    theirs.database.orders.insert_one({})
    body = {"name": "copied", "plan": "single", "version": NEW, "uri": theirs.uri}
    made = succeeded(live.stack, live.stack.api.post("databases/copy-in/", json=body))
    return Hosted(live.stack, made["database"], made["deployment"])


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
    assert {leak[:3] for leak in recorded.leaks() if leak.secret != DECOY} == GIVEN_OUT


def test_the_search_finds_a_secret_in_every_kind_of_place(recorded):
    assert {leak.kind for leak in recorded.leaks() if leak.secret == DECOY} == KINDS


def test_the_search_has_seen_the_members_the_jobs_and_the_pages(recorded):
    command_lines = "\n".join(place for kind, place in recorded.texts if kind == "argv")
    for program in ("mongod --config", "gunicorn", "celery", "jobs.backup", "jobs.copy_in", "jobs.canary"):
        assert program in command_lines
    assert sum(kind == "pages" for kind, _ in recorded.texts) > 100
    assert '{"callbacks"' in recorded.texts["Redis", "LPUSH"], "No task's body was decoded."
