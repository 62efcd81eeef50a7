import signal
import time
from contextlib import ExitStack, contextmanager

import pytest

from controlplane.home import Home
from provisioning.drivers.jobs import Job
from tests.provisioning.switchover.test_change_by_copy import assert_each_write_once, by_copy, succeeded
from tests.support import journals
from tests.support.backups import data_of
from tests.support.databases import timeline
from tests.support.plain_set import eventually
from tests.support.three_hosts import Spread, three_hosts
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("stable_names")]


@pytest.fixture
def hosted():
    with three_hosts() as cluster:
        for machine in cluster.machines:
            machine.env |= cluster.bucket.env
        cluster.control.up("--address", cluster.control.address, "--zone", "a", "--capacity-mb", "16384")
        for agent, zone in zip(cluster.agents, "bc", strict=True):
            cluster.join(agent, zone)
        with Spread.create(cluster.control, "7.0.34") as hosted:
            assert len({*hosted.machines}) == 3
            yield hosted


@pytest.fixture
def applications(tmp_path):
    """Built before the test enters the hosts' network, from which there is no way out."""
    return journals.with_node(tmp_path)


def test_a_change_by_copy(applications, hosted, tmp_path):
    with journals.writing(hosted.uri, tmp_path, applications) as reports:
        succeeded(by_copy(hosted, "8.0.23"))
    assert_each_write_once(hosted, reports)
    assert {*hosted.versions} == {"8.0.23"}


@contextmanager
def held_before_the_seal(hosted):
    """Yields a change that an open transaction holds back. The first member's host is the one that seals."""
    assert hosted.run("step-down")["state"] == "succeeded"
    assert hosted.machine_of(hosted.primary.address) is not hosted.machines[0]
    hosted.primary.ask({"setParameter": 1, "transactionLifetimeLimitSeconds": 900})
    with data_of(hosted) as data:
        data.orders.insert_one({})
        with data.client.start_session() as session, session.start_transaction():
            data.orders.insert_one({}, session=session)
            change = by_copy(hosted, "8.0.23")
            change.until(lambda operation: "1 transaction open" in str(operation), timeout=600)
            yield change


def job_on(machine, change):
    return Job(Home(machine.home).jobs / f"work-{change.id}").process


def await_writes(report):
    before = len(report.acknowledged("write"))
    until(lambda: len(report.acknowledged("write")) > before + 10, timeout=90)


def test_the_primarys_host_is_late_to_switch(applications, hosted, tmp_path):
    with journals.writing(hosted.uri, tmp_path, applications) as reports:
        with held_before_the_seal(hosted) as change:
            job, first = job_on(hosted.machine_of(hosted.primary.address), change), hosted.servers[0].process
            job.send(signal.SIGSTOP)
        try:
            assert first.ends_within(120)
            # Long enough for the other hosts to start their new members, and to hold several elections.
            time.sleep(15)
        finally:
            job.send(signal.SIGCONT)
        succeeded(change)
    assert_each_write_once(hosted, reports)


def test_the_sealing_host_is_lost_with_the_primary_locked(hosted, tmp_path):
    with journals.writing(hosted.uri, tmp_path) as reports:
        with ExitStack() as lost:
            with held_before_the_seal(hosted) as change:
                primary = hosted.primary
                lost.enter_context(hosted.machines[0].cable.cut())
            primary.ask({"fsync": 1, "lock": True})
            await_writes(reports["python"])
        operation = change.end()
    version = {"succeeded": "8.0.23", "failed": "7.0.34"}[operation["state"]]
    assert {*hosted.versions} == {version}, timeline(operation)
    assert_each_write_once(hosted, reports)


def test_old_members_that_serve_again_after_the_seal_keep_their_writes(hosted, tmp_path):
    with journals.writing(hosted.uri, tmp_path) as reports:
        with ExitStack() as unheard:
            with held_before_the_seal(hosted) as change:
                primary, (first, *others) = hosted.primary, hosted.servers
                (secondary,) = (server for server in others if server.address != primary.address)
                sealing = first.process
                for machine in hosted.machines[1:]:
                    (job := job_on(machine, change)).send(signal.SIGSTOP)
                    unheard.callback(job.send, signal.SIGCONT)
            assert sealing.ends_within(120)
            until(lambda: first.process)
            primary.ask("fsyncUnlock")
            secondary.ask({"replSetFreeze": 0})
            await_writes(reports["python"])
            eventually(lambda: secondary.ask("replSetStepUp"))
            await_writes(reports["python"])
        operation = change.end()
    assert operation["state"] == "rolled_back", timeline(operation)
    assert ({*eventually(lambda: hosted.versions)}, hosted.deployment["version"]) == ({"7.0.34"}, "7.0.34")
    assert_each_write_once(hosted, reports)
