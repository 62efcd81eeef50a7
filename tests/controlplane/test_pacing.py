import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from controlplane import pacing


@contextmanager
def behind_another(ending=lambda: None):
    """Yields the event that lets a running request end, and the one that the next request sets."""
    pacer = pacing.Pacer()
    began, may_end, next_began = (threading.Event() for _ in range(3))

    def first():
        began.set()
        may_end.wait()
        ending()

    with ThreadPoolExecutor(2) as pool:
        pool.submit(pacer.run, first)
        try:
            assert began.wait(20)
            pool.submit(pacer.run, next_began.set)
            yield may_end, next_began
        finally:
            may_end.set()


@pytest.mark.parametrize("ending", [lambda: None, lambda: 1 / 0], ids=["returns", "raises"])
def test_a_request_that_works_keeps_the_next_back_until_it_ends(monkeypatch, ending):
    # A clock by which the first request uses a whole core.
    monkeypatch.setattr(time, "pthread_getcpuclockid", lambda thread: time.CLOCK_MONOTONIC)
    monkeypatch.setattr(pacing, "BUSY_SHARE", 1e-4)
    monkeypatch.setattr(pacing, "HEAD_START_SECONDS", 30)
    with behind_another(ending) as (may_end, next_began):
        assert not next_began.wait(0.1)
        may_end.set()
        assert next_began.wait(20)


def test_a_request_that_waits_lets_the_next_begin(monkeypatch):
    monkeypatch.setattr(pacing, "HEAD_START_SECONDS", 30)
    with behind_another() as (_, next_began):
        assert next_began.wait(20)


def test_other_work_does_not_make_a_waiting_request_look_busy(monkeypatch):
    monkeypatch.setattr(pacing, "HEAD_START_SECONDS", 30)
    monkeypatch.setattr(pacing, "LOOK_SECONDS", 0.2)
    with behind_another() as (_, next_began):
        ends_at = time.monotonic() + 20
        while not next_began.is_set():
            assert time.monotonic() < ends_at


def test_a_request_that_works_for_long_has_only_a_head_start(monkeypatch):
    monkeypatch.setattr(pacing, "BUSY_SHARE", 0)
    with behind_another() as (_, next_began):
        assert next_began.wait(20)
