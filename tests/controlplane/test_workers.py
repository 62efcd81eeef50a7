from types import SimpleNamespace

import pytest
from celery.exceptions import Retry
from django.conf import settings

from controlplane import heartbeats, workers
from controlplane.celery import app
from controlplane.concurrency import Limit
from controlplane.workers import Per

HOST = f"host.{settings.HOST_ID}"
# Messages with these names may be in Redis across an upgrade. Add to them, and change none.
NAMES = {
    "alerts.tasks": "deliver evaluate send_heartbeat",
    "fleet.tasks": "advance_campaigns autoscale compare_heroku record_storage_peaks send_notices "
    "tend_campaigns tend_heroku",
    "insights.advice.tasks": "count_index_use tend",
    "insights.tasks": "read_log sample_fleet sample_host tend_fleet_logs tend_host_logs tidy_samples",
    "provisioning.tasks": "advance check_host enforce_quotas list_clients schedule_backups sweep "
    "tend_backups tend_host tend_hosts tend_users tend_worker check_releases try_builds "
    "start_backups prune_backups merge_oplog delete_expired watch_sources",
}


@pytest.fixture
def declare(monkeypatch):
    """Declares a task that returns "ran", for the length of the test."""
    monkeypatch.setattr(workers, "_declarations", workers.declarations())
    monkeypatch.setitem(app.conf, "beat_schedule", {})

    def run():
        return "ran"

    yield lambda queue, name="example", **options: workers.task(name, queue, **options)(run)
    for name in ("example", "second"):
        app.tasks.pop(name, None)


@pytest.fixture
def sent(monkeypatch):
    messages = []
    monkeypatch.setattr(workers, "send", lambda name, queue: messages.append((name, queue)))
    return messages


def ticks():
    entries = app.conf.beat_schedule.values()
    return [(e["task"], e["options"]["queue"], e["schedule"], e["options"]["expires"]) for e in entries]


def test_tasks_keep_their_names():
    workers.declarations()
    assert {f"{module}.{name}" for module, names in NAMES.items() for name in names.split()} <= set(app.tasks)


def test_every_task_has_a_worker():
    queues = {queue for own in settings.WORKERS.values() for queue in own}
    assert [declared.name for declared in workers.declarations() if declared.queue not in queues] == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"every": 60}, [("example", "operations", 60, 60)]),
        ({"every": 3, "per": Per.HOST}, [("example", HOST, 3, 5)]),
        ({"every": 3, "per": Per.WORKER}, []),
    ],
)
def test_the_schedule_follows_from_the_declaration_and_ticks_expire(declare, options, expected):
    declare("operations", **options)
    assert ticks() == expected


def test_only_the_tasks_worker_gets_threads_and_a_shared_limit_counts_once(declare):
    before, shared = {name: workers.thread_count(name) for name in settings.WORKERS}, Limit(3)
    declare("deliveries", limit=shared)
    declare("alerts", "second", limit=shared, reserve=1)
    grown = {name: workers.thread_count(name) - before[name] for name in settings.WORKERS}
    assert grown == {"operations": 0, "sampling": 0, "alerts": 4}


def test_a_task_at_its_limit_is_skipped(declare):
    example = declare("operations", limit=(limit := Limit(1)))
    with limit.slot():
        assert example() is None
    assert example() == "ran"


def test_a_question_at_its_limit_is_retried(declare):
    example = declare("operations", answers=True, limit=(limit := Limit(1)), retry_after=0.5)
    with limit.slot(), pytest.raises(Retry):
        example()
    assert (example(), example.ignore_result) == ("ran", False)


def test_an_agent_sends_itself_each_hosts_ticks_at_their_periods(declare, sent, monkeypatch):
    now = [0.0]
    clock = SimpleNamespace(monotonic=lambda: now[-1], sleep=lambda seconds: now.append(now[-1] + seconds))
    monkeypatch.setattr(workers, "time", clock)
    declare("sampling", every=20, per=Per.HOST)
    declare("sampling", "second", every=20)
    workers.send_host_ticks(until=lambda: now[-1] >= 60)
    assert sent.count(("example", f"sampling.{settings.HOST_ID}")) == 3
    assert sent.count(("provisioning.tasks.tend_host", HOST)) == 20
    assert sent.count(("provisioning.tasks.prune_backups", HOST)) == 1
    assert "second" not in dict(sent)


def test_a_worker_that_starts_sends_only_its_own_first_ticks(sent, monkeypatch):
    marks = []
    monkeypatch.setattr(heartbeats, "mark", lambda *mark: marks.append(mark))
    workers._on_start(SimpleNamespace(hostname="sampling@here"))
    assert (sent, marks) == ([("insights.advice.tasks.tend", "sampling")], [("sampling", 33)])
