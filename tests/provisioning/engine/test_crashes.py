"""The control plane fails in the middle of a roll."""

import os
import signal
import threading
from contextlib import contextmanager

import pytest
from celery import Celery

from controlplane.home import Home
from tests.fixtures.stack import BRISK
from tests.support import history
from tests.support.crashes import killed_at
from tests.support.databases import Hosted
from tests.support.rolls import leftovers, start_change
from tests.support.sabotage import sabotaged
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = pytest.mark.real
STEPS_OF_A_CHANGE = {
    *("roll_check", "roll_install", "roll_trial", "roll_next_hop", "roll_await_fcv", "roll_decide"),
    *("roll_reroute", "roll_stop", "roll_start", "roll_verify"),
    *("roll_prepare_hand_over", "roll_step_down", "roll_await_primary", "roll_end"),
}


def assert_each_member_was_restarted_once(hosted, operation, writer):
    assert (operation["state"], writer.lost, writer.errors) == ("succeeded", [], [])
    assert [server.versions_started for server in hosted.servers] == [["7.0.34", "8.0.23"]] * 3
    assert (history.overlaps(history.stops(hosted)), leftovers(hosted)) == ([], [])


@pytest.mark.parametrize(
    ("moments", "every_member"),
    [
        (["after"], False),
        pytest.param(["after"], True, marks=pytest.mark.slow),
        pytest.param(["before", "waiting"], True, marks=pytest.mark.slow),
    ],
    ids=["each-step", "each-step-of-each-member", "before-and-in-each-wait"],
)
def test_a_worker_killed_at_every_step_finishes_the_change(crashing, moments, every_member):
    with Hosted.create(crashing) as hosted:
        with Writer(hosted.uri) as writer, killed_at(crashing, moments, every_member) as steps:
            operation = start_change(hosted).end()
        assert steps == STEPS_OF_A_CHANGE
        assert_each_member_was_restarted_once(hosted, operation, writer)
        assert operation["impact"]["elections"] == 1


@pytest.mark.slow
def test_a_worker_killed_at_every_step_creates_hops_rolls_back_and_deletes(crashing):
    with killed_at(crashing, ["after"], every_member=True) as steps:
        with Hosted.create(crashing, members=[{}]) as hosted:
            with sabotaged("8.3.7", hosted.servers, "exits"):
                operation = start_change(hosted, "8.3.7", accept_irreversible=True).end()
            assert (operation["state"], hosted.versions, hosted.primary.fcv) == (
                "rolled_back",
                ["8.0.23"],
                "8.0",
            )
        assert not hosted.servers[0].folder.exists()
    assert steps >= {"create_start", "create_initiate", "create_login", "roll_raise_fcv", "delete_members"}


@contextmanager
def meanwhile(action, every):
    over = threading.Event()

    def repeat():
        while not over.wait(every):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@pytest.mark.slow
def test_a_redis_that_loses_everything_loses_no_work(host, stack):
    hosted = host()
    with Writer(hosted.uri) as writer:
        worker = stack.worker_pid()
        os.kill(worker, signal.SIGSTOP)
        try:
            change = start_change(hosted)
            stack.flush_redis()
        finally:
            os.kill(worker, signal.SIGCONT)
        change.until_restart(1)
        stack.flush_redis()
        change.until_restart(2)
        stack.kill_redis()
        stack.kill_worker()
        operation = change.end()
    assert_each_member_was_restarted_once(hosted, operation, writer)


@pytest.mark.slow
def test_messages_that_are_delivered_again_and_again_restart_nothing_twice(host, stack):
    hosted = host()
    prefix = stack.manage(
        "shell", "-v0", "-c", "from django.conf import settings as s; print(s.INSTALLATION)"
    )
    options = {"broker_transport_options": {"global_keyprefix": f"{prefix}:", "socket_timeout": 10}}
    with Celery(broker=f"redis+socket://{Home(stack.home).redis_socket}", set_as_current=False) as app:
        app.conf.update(options)
        with Writer(hosted.uri) as writer:
            change = start_change(hosted)
            with meanwhile(
                lambda: app.send_task("provisioning.tasks.advance", [change.id], queue="operations"), 0.05
            ):
                operation = change.end()
    assert_each_member_was_restarted_once(hosted, operation, writer)


SECOND_WORKER = """
import time
import provisioning.tasks
from provisioning.engine.runner import advance
from provisioning.models import Host, Operation
while operation := Operation.objects.unfinished().first():
    advance(operation.pk, ["operations", Host.objects.get().queue])
    time.sleep(0.2)
"""


@pytest.mark.slow
def test_a_stalled_worker_loses_its_lease_and_stops_nothing_when_it_wakes(crashing):
    stall = crashing.home / "stall"
    with Hosted.create(crashing) as hosted:
        with Writer(hosted.uri) as writer:
            stall.touch()
            change = start_change(hosted)
            worker = int(until(stall.read_text))
            stall.unlink()
            try:
                crashing.manage("shell", "-c", SECOND_WORKER)
            finally:
                os.kill(worker, signal.SIGCONT)
            # It has woken and got on with other work.
            assert hosted.run("finalize-version")["state"] == "succeeded"
        assert_each_member_was_restarted_once(hosted, change.now, writer)
        assert len(history.stops(hosted)) == 3


@pytest.mark.slow
def test_down_in_the_middle_of_a_change_and_up_again_finishes_it():
    with Stack(BRISK) as stack, Hosted.create(stack) as hosted:
        change = start_change(hosted)
        change.until_restart(2)
        stack.down()
        assert not any(server.process for server in hosted.servers)
        stack.start()
        assert (change.end()["state"], hosted.versions, leftovers(hosted)) == (
            "succeeded",
            ["8.0.23"] * 3,
            [],
        )
