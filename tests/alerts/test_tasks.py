import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

from django.conf import settings

from alerts import sending, tasks
from alerts.models import Alert
from alerts.transports import TRANSPORTS
from tests.support.waiting import until


def test_hung_far_sides_always_leave_threads_for_evaluation_and_for_each_other(monkeypatch):
    _, threads = settings.WORKERS["alerts"]
    released, sending_now = threading.Event(), []
    monkeypatch.setattr(sending, "send_due", lambda kind: sending_now.append(kind) or released.wait(60))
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
