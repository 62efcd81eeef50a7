"""Settings are read once, at import, so each case runs in a process of its own."""

import json

import pytest

from tests.support.servers import redis_server
from tests.support.stack import Stack

HTTPS = {"CHANGEOVER_URL": ' "HTTPS://DB.example.com/"\r', "CHANGEOVER_PROXY_COUNT": 1}
VISITS = """
import json
from django.test import Client
def visit(path, **headers):
    answer = Client().get(path, headers={"Host": "localhost"} | headers)
    return answer.status_code, answer.get("Location"), answer.get("Strict-Transport-Security")
icon = "/static/changeover/icon.svg"
monitoring = [visit("/healthz"), visit("/api/v1/metrics/")]
print(json.dumps([visit(icon), visit(icon, **{"X-Forwarded-Proto": "https"}), *monitoring]))
"""
REDIS_CLIENTS = """
from controlplane import heartbeats
from controlplane.celery import app
for use in (heartbeats.forget, app.connection_for_write().connect, lambda: app.backend.client.ping()):
    try:
        use()
        print("works")
    except Exception as error:
        print("refused" if "certificate verify failed" in str(error) else repr(error))
"""


def unstarted(env):
    return Stack(env, versions=None, autostart=False)


def output_of(stack, script):
    return stack.manage("shell", "--verbosity=0", "--command", script)


@pytest.mark.real
def test_with_hsts_the_deployment_check_is_clean_and_only_monitoring_is_served_over_http():
    with unstarted(HTTPS | {"CHANGEOVER_HSTS_SECONDS": 600}) as stack:
        assert "no issues (0 silenced)" in stack.manage("check", "--deploy", "--fail-level=DEBUG")
        assert json.loads(output_of(stack, VISITS)) == [
            [301, "https://db.example.com/static/changeover/icon.svg", None],
            [200, None, "max-age=600; includeSubDomains; preload"],
            [503, None, None],
            [401, None, None],
        ]


@pytest.mark.real
def test_an_https_address_alone_redirects_nothing_and_binds_no_browser():
    with unstarted(HTTPS) as stack:
        assert json.loads(output_of(stack, VISITS))[:2] == [[200, None, None]] * 2


@pytest.mark.real
def test_every_redis_client_checks_the_authority_and_the_name():
    with redis_server(tls=True) as broker, unstarted({}) as stack:
        trusting = f"{broker.url}?ssl_ca_certs={broker.folder}/cert.pem"
        for url, outcome in [
            (trusting, "works"),
            (broker.url, "refused"),
            (trusting.replace("127.0.0.1", "localhost"), "refused"),
        ]:
            stack.env["REDIS_URL"] = url
            assert output_of(stack, REDIS_CLIENTS).splitlines() == [outcome] * 3


@pytest.mark.real
def test_further_workers_share_the_queues_and_each_has_a_tick_of_its_own():
    script = """
import json
import django
django.setup()
from controlplane.celery import app
from controlplane.process_commands import agent_commands, commands
from controlplane.workers import heartbeat_seconds
up = commands("here")
ticked = [tick["options"]["queue"] for tick in app.conf.beat_schedule.values()]
print(json.dumps([up, list(agent_commands()), heartbeat_seconds("operations-2"), ticked]))
"""
    with unstarted({"CHANGEOVER_WEB_PROCESSES": 3, "CHANGEOVER_WORKER_PROCESSES": 2}) as stack:
        commands, of_an_agent, lifetime, ticked = json.loads(output_of(stack, script))
    first, second = (
        next(set(word[9:].split(",")) for word in commands[name] if word.startswith("--queues="))
        for name in ("operations", "operations-2")
    )
    assert first ^ second == {"worker.operations", "worker.operations-2"}
    assert first ^ second < set(ticked)
    assert "operations" in first & second
    assert "--workers=3" in commands["web"]
    assert (of_an_agent, lifetime) == (["operations", "sampling"], 12)
