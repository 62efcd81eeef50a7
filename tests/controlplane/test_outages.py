"""Errors as SQLite, PostgreSQL's driver and a full device really raise them. tests/faults has the outages."""

import logging
import resource
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from django import db
from django.db.utils import DatabaseErrorWrapper

from controlplane import workers
from controlplane.files import write_atomically
from controlplane.outages import Brief, outage_behind
from controlplane.processes import start_detached
from provisioning.engine import dispatch
from tests.support.processes import processes_in
from tests.support.waiting import until

FULL = Path("/dev/full")


def raised_by(action, driver):
    with pytest.raises(db.Error) as raised, DatabaseErrorWrapper(type("Wrapper", (), {"Database": driver})):
        action()
    return raised.value


def from_sqlite(script):
    with closing(sqlite3.connect(":memory:")) as connection:
        return raised_by(lambda: connection.executescript(script), sqlite3)


@pytest.fixture
def refused():
    # Bound and not listening, so the port is nobody else's.
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        port = own.getsockname()[1]
        return raised_by(lambda: psycopg.connect(host="127.0.0.1", port=port, connect_timeout=10), psycopg)


@pytest.fixture
def overflow():
    return from_sqlite("PRAGMA max_page_count=2; CREATE TABLE t AS SELECT zeroblob(100000)")


def test_a_server_that_is_away_and_a_full_disk_are_outages(refused, overflow):
    with pytest.raises(OSError, match="No space") as full:
        FULL.write_text("text")
    codes = [outage_behind(error).code for error in (refused, overflow, full.value)]
    assert codes == ["sql_unavailable", "disk_full", "disk_full"]


def test_a_fault_of_the_program_is_no_outage():
    def deadlock():
        raise psycopg.errors.DeadlockDetected

    faults = [from_sqlite("SELECT * FROM missing"), raised_by(deadlock, psycopg), OSError("other"), None]
    assert [outage_behind(fault) for fault in faults] == [None] * 4


@pytest.mark.parametrize(("error", "code"), [("refused", "sql_unavailable"), ("overflow", "disk_full")])
def test_pages_and_the_api_answer_503(request, error, code, owner, api_as, browse_as):
    error, clients = request.getfixturevalue(error), (browse_as(owner), api_as(owner))

    def fail(*_):
        raise error

    for client in clients:
        client.raise_request_exception = False
    with db.connection.execute_wrapper(fail):
        page, answer = clients[0].get("/"), clients[1].get("/api/v1/databases/")
    assert [(r.status_code, r["Retry-After"]) for r in (page, answer)] == [(503, "10")] * 2
    assert "Try again" in page.text
    assert answer.json()["errors"] == [{"code": code, "detail": answer.json()["detail"], "attr": None}]


def test_an_outage_is_logged_as_one_line_now_and_then_and_a_fault_in_full(refused):
    def logged(error, at):
        record = logging.makeLogRecord(
            {"msg": "Failed", "exc_info": (type(error), error, None), "created": at}
        )
        return brief.filter(record) and logging.Formatter().format(record)

    brief = Brief()
    first, second, fault, later = map(logged, [refused, refused, KeyError("x"), refused], [0, 1, 2, 11])
    assert first.startswith("The metadata database is unreachable")
    assert ("\n" in first, second, fault, later) == (False, False, "Failed\nKeyError: 'x'", first)


def test_messages_that_find_no_redis_are_logged_as_one_outage(caplog, monkeypatch):
    monkeypatch.setattr(workers.logger, "filters", [Brief()])
    for _ in range(3):
        dispatch.send("advance", "nowhere")
    assert [line.partition(",")[0] for line in caplog.messages] == ["Redis is unreachable"]


def test_a_write_that_finds_no_room_keeps_the_old_text_and_leaves_no_draft(tmp_path):
    write_atomically(tmp_path / "file", "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_atomically(tmp_path / "file", "x" * 2**21)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_process_that_cannot_be_recorded_is_not_left_running(tmp_path):
    command = [sys.executable, "-c", "import time; time.sleep(90)", f"{tmp_path}/"]
    with pytest.raises(OSError, match="No space"):
        start_detached(command, record=FULL, output=tmp_path / "output")
    until(lambda: not processes_in(tmp_path))
