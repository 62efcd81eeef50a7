"""The lease itself, on Heroku resources, whose rows need no others. `.ci/run` repeats this on PostgreSQL."""

import os
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.db.models import F, Q
from django.utils import timezone

from controlplane import leases
from fleet.models import HerokuResource
from tests.support.sql import fresh_database_url

TAKERS, ROUNDS = 8, 25


def make_rows(count=1):
    made = [HerokuResource.objects.create(pk=uuid.uuid4(), due_at=timezone.now()) for _ in range(count)]
    return HerokuResource.objects.filter(pk__in=[row.pk for row in made])


def take(rows, seconds=60, after=0):
    is_due = Q(due_at__lte=timezone.now() + timedelta(seconds=after))
    return leases.take(rows, is_due, seconds, attempts=F("attempts") + 1)


def test_a_leased_row_can_be_taken_only_once_its_lease_has_expired(db):
    rows = make_rows()
    assert take(rows)
    assert take(rows, after=50) is None
    assert take(rows, after=61)
    assert rows.get().attempts == 2


def test_a_worker_that_lost_its_lease_writes_nothing(db):
    rows = make_rows()
    stalled = take(rows)
    assert stalled.row
    take(rows, after=61)
    before = rows.values().get()
    with pytest.raises(leases.LeaseLost):
        stalled.renew(problem="late")
    assert stalled.release(None, problem="late") is False
    assert (list(stalled.row), rows.values().get()) == ([], before)


def test_a_renewal_rescues_an_expired_lease_that_nobody_took(db):
    rows = make_rows()
    lease = take(rows)
    rows.update(due_at=timezone.now())
    lease.renew(problem="slow")
    assert (take(rows, after=50), rows.get().problem) == (None, "slow")


def test_a_batch_leaves_out_leased_rows_and_is_released_row_by_row(db):
    rows = make_rows(3)
    other = take(rows.filter(pk=rows.first().pk))
    batch = take(rows)
    first, second = batch.row
    assert leases.held_on(first, 60).release(timezone.now(), problem="again")
    assert (batch.row.get(), other.row.count()) == (second, 1)
    assert take(rows).row.values_list("pk", "problem").get() == (first.pk, "again")


def race():
    for _ in range(ROUNDS):
        rows, start = make_rows(), threading.Barrier(TAKERS, timeout=60)

        def take_at_once(_, rows=rows, start=start):
            connection.ensure_connection()
            start.wait()
            lease = take(rows)
            connection.close()
            return lease

        with ThreadPoolExecutor(TAKERS) as pool:
            (winner,) = filter(None, pool.map(take_at_once, range(TAKERS)))
        assert winner.row.get().attempts == 1


def outlast_the_term():
    rows, renew, failures = make_rows(), leases.Lease.renew, [OperationalError("restarting")]

    def fail_once(lease):
        if failures:
            raise failures.pop()
        renew(lease)

    leases.Lease.renew = fail_once
    with take(rows, seconds=1.5).kept():
        time.sleep(2.2)
        assert (failures, take(rows)) == ([], None)
    time.sleep(2.2)
    assert take(rows)


@pytest.mark.real
def test_one_racing_taker_wins_and_a_kept_lease_outlasts_its_term(tmp_path, pytestconfig):
    """It runs in its own process, since threads cannot write at once to pytest's in-memory SQLite."""
    script = f"from {__name__} import *; race(); outlast_the_term(); print(HerokuResource.objects.count())"
    with fresh_database_url() as url:
        env = os.environ | {
            "CHANGEOVER_HOME": str(tmp_path),
            "DJANGO_SETTINGS_MODULE": "controlplane.settings",
            "DATABASE_URL": url,
        }
        for arguments in (["migrate"], ["shell", "-v0", "-c", script]):
            command = [sys.executable, "manage.py", *arguments]
            result = subprocess.run(
                command, cwd=pytestconfig.rootpath, env=env, capture_output=True, text=True, timeout=300
            )
            assert result.returncode == 0, result.stderr
    assert result.stdout.split() == [str(ROUNDS + 1)]
