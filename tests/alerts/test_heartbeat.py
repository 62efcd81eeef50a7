import logging
import os
import subprocess
import sys
from datetime import timedelta

import pytest
from django.utils import timezone

from alerts import heartbeat, tasks
from alerts.models import AlertChannel, Delivery
from controlplane import heartbeats
from tests.support.alerts.scene import DOWN
from tests.support.pings import PingServer
from tests.support.processes import free_port
from tests.support.servers import redis_server

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def broker():
    with redis_server() as server:
        yield server


@pytest.fixture
def pings(scene, broker, settings, monkeypatch, caplog):
    """Everything works, and a round of each kind has just ended."""
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tasks.deliver, "apply_async", lambda *_, **__: None)
    settings.REDIS_URL = broker.url
    heartbeats._redis.cache_clear()
    heartbeats._redis().flushall()
    with PingServer() as server:
        settings.HEARTBEAT_URL = server.url
        for worker in settings.WORKERS:
            heartbeats.mark(worker, 600)
        scene.sample()
        tasks.evaluate()
        yield server
    heartbeats._redis().close()
    heartbeats._redis.cache_clear()
    assert server.secret not in caplog.text


def beats(pings):
    before = len(pings.paths)
    tasks.send_heartbeat()
    return pings.paths[before:] == [pings.path]


def test_it_beats_also_while_databases_are_down(scene, pings):
    for member in scene.members:
        scene.set(member, **DOWN)
    scene.run(120)
    assert scene.open
    assert beats(pings)


def test_a_worker_that_does_no_tasks_stops_it(pings, caplog):
    heartbeats.forget()
    assert not beats(pings)
    assert "the operations worker is not running tasks" in caplog.text


def test_workers_that_run_but_store_no_sample_stop_it(scene, pings):
    scene.tick(46, sample=False)
    assert not beats(pings)
    scene.sample()
    assert beats(pings)


def test_an_evaluation_that_keeps_failing_stops_it(pings, monkeypatch):
    heartbeats._redis().delete(heartbeats._key("evaluation"))
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "EVALUATION", (lambda: 1 / 0,))
        tasks.evaluate()
    assert not beats(pings)
    tasks.evaluate()
    assert beats(pings)


def test_deliveries_that_nobody_takes_stop_it(scene, pings, pagerduty):
    scene.page()
    scene.fire(deliver=False)
    assert beats(pings)
    scene.run(130, deliver=False)
    assert not beats(pings)
    scene.deliver()
    assert Delivery.objects.get().sent_at > timezone.now() - timedelta(seconds=1)
    assert beats(pings)


def test_it_stops_when_no_operator_can_be_reached_but_not_for_a_teams_channel(scene, pings):
    scene.mail()
    AlertChannel.objects.update(keeps_failing=True)
    assert beats(pings)
    AlertChannel.objects.create(kind="email", keeps_failing=True)
    assert not beats(pings)
    AlertChannel.objects.create(kind="pagerduty")
    assert beats(pings)


@pytest.mark.parametrize("status", [302, 404, 500])
def test_a_refusal_is_logged_without_the_url_and_no_redirect_is_followed(pings, caplog, status):
    pings.status = status
    assert beats(pings)
    assert f"The heartbeat did not arrive: HTTP {status}." in caplog.text


def test_a_server_that_is_away_is_logged_without_the_url(pings, settings, caplog):
    settings.HEARTBEAT_URL = f"http://127.0.0.1:{free_port()}{pings.path}"
    heartbeat.beat()
    assert "The heartbeat did not arrive: ConnectError." in caplog.text


@pytest.mark.parametrize(
    ("typed", "read"),
    [(' "<http://127.0.0.1/the-secret>"\n', "http://127.0.0.1/the-secret\n"), ("127.0.0.1/the-secret", "")],
)
def test_a_pasted_url_is_tidied_and_a_wrong_one_is_refused_unquoted(typed, read):
    code = "from controlplane.settings.alerts import HEARTBEAT_URL; print(HEARTBEAT_URL)"
    env = os.environ | {"CHANGEOVER_HEARTBEAT_URL": typed}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=60)
    assert (done.stdout, "must look like" in done.stderr) == (read, not read)
    assert "the-secret" not in done.stderr
