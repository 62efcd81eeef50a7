import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from alerts import delivery, tasks, throttle
from alerts.models import Alert
from alerts.transports import TRANSPORTS
from controlplane.workers import thread_count
from tests.support.alerts.scene import DOWN
from tests.support.waiting import until


def test_hung_far_sides_always_leave_threads_for_evaluation_and_for_each_other(monkeypatch):
    threads = thread_count("alerts")
    released, sending_now = threading.Event(), []
    monkeypatch.setattr(delivery, "send_due", lambda kind: sending_now.append(kind) or released.wait(60))
    with ThreadPoolExecutor(threads) as worker:
        messages = [worker.submit(tasks.deliver, kind) for kind in TRANSPORTS for _ in range(20)]
        try:
            hung = len(TRANSPORTS) * tasks.SENDERS
            list(islice(as_completed(messages, 30), len(messages) - hung))
            until(lambda: len(sending_now) == hung)
            assert set(sending_now) == set(TRANSPORTS)
            assert worker.submit(lambda: "evaluated").result(30) == "evaluated"
        finally:
            released.set()


def test_a_fault_in_one_part_of_the_evaluation_stops_neither_the_rest_nor_deliveries(
    scene, monkeypatch, caplog
):
    woken = []
    monkeypatch.setattr(tasks, "EVALUATION", (lambda: 1 / 0, *tasks.EVALUATION))
    monkeypatch.setattr(tasks.deliver, "apply_async", lambda arguments, **_: woken.extend(arguments))
    scene.page()
    for number in range(5):
        scene.mail(f"oncall{number}@example.com")
    scene.end_operation("failed")
    tasks.evaluate()
    assert Alert.objects.get().kind == "operation_failed"
    assert sorted(woken) == ["email"] * tasks.SENDERS + ["pagerduty"]
    assert "ZeroDivisionError" in caplog.text


def test_an_idle_evaluation_only_reads_little_between_samples_and_no_more_for_a_larger_fleet(
    scene, pagerduty
):
    def queries(*, sample):
        scene.clock.shift(3)
        if sample:
            scene.sample()
        with CaptureQueriesContext(connection) as captured:
            for part in (*tasks.EVALUATION, tasks.wake_senders):
                part()
        return [query["sql"].split()[0] for query in captured]

    scene.page()
    assert queries(sample=True) == ["SELECT"] * 24
    for number in range(5):
        scene.add_database(f"more{number}")
    scene.fire()
    assert queries(sample=True) == ["SELECT"] * 24
    assert queries(sample=False) == ["SELECT"] * 5


def test_a_sample_that_arrives_after_its_round_is_judged_at_once(scene):
    scene.tune("member_down", hold_seconds=0)
    scene.tick()
    pacer = throttle.Throttle()
    scene.clock.shift(10)
    scene.sample(scene.primary, scene.third)
    pacer.evaluate_if_due()
    scene.set(scene.secondary, **DOWN)
    scene.sample(scene.secondary, at=timezone.now())
    pacer.evaluate_if_due()
    assert scene.open == [("member_down", "critical")]


def test_rules_are_still_judged_when_samples_stop_coming(scene, monkeypatch):
    monkeypatch.setattr(throttle, "LONGEST_REST_SECONDS", 0)
    scene.tick()
    pacer = throttle.Throttle()
    for _ in range(4):
        pacer.evaluate_if_due()
        scene.clock.shift(45)
    assert scene.open == [("monitoring_blind", "critical")]
