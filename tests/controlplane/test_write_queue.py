"""Threads that wait for SQLite's write lock, on a real file."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from django.db import OperationalError
from django.db.utils import ConnectionHandler

from controlplane import write_queue


@pytest.fixture
def connect(tmp_path, django_db_blocker):
    @contextmanager
    def cursor(timeout=20):
        options = {"timeout": timeout, "init_command": "PRAGMA journal_mode=WAL"}
        own = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "state", "OPTIONS": options}
        with closing(ConnectionHandler({"default": own})["default"]) as connection:
            yield connection.cursor()

    with django_db_blocker.unblock():
        with cursor() as first:
            first.execute("CREATE TABLE turns (number)")
        yield cursor


def write(connect, number, **options):
    with connect(**options) as cursor:
        cursor.execute("INSERT INTO turns VALUES (%s)", [number])


def test_writers_are_served_as_they_came_and_hold_up_neither_readers_nor_the_locks_holder(connect):
    with connect() as holder, connect() as reader, ThreadPoolExecutor(6) as pool:
        holder.execute("BEGIN IMMEDIATE")
        waiting = []
        for number in range(1, 7):
            waiting.append(pool.submit(write, connect, number))
            time.sleep(0.13)
        began = time.monotonic()
        holder.execute("INSERT INTO turns VALUES (0)")
        assert reader.execute("SELECT * FROM turns").fetchall() == []
        assert time.monotonic() - began < write_queue.PATIENCE_SECONDS / 2
        holder.execute("COMMIT")
        assert [future.result() for future in waiting] == [None] * 6
        assert reader.execute("SELECT * FROM turns ORDER BY rowid").fetchall() == [(n,) for n in range(7)]


def test_behind_a_lock_that_stays_taken_the_timeouts_do_not_add_up(connect, monkeypatch):
    monkeypatch.setattr(write_queue, "PATIENCE_SECONDS", 0.1)
    with connect() as holder, ThreadPoolExecutor(12) as pool:
        holder.execute("BEGIN IMMEDIATE")
        began = time.monotonic()
        waiting = [pool.submit(write, connect, number, timeout=0.4) for number in range(12)]
        assert {type(future.exception()) for future in waiting} == {OperationalError}
        assert time.monotonic() - began < 12 * 0.4 / 2
    write(connect, 1, timeout=0.4)
