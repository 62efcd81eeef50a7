"""A restore keeps the documents that have expired since, until the customer resumes expiry."""

import pytest

from tests.support.backups import (
    EXPIRING,
    HOUR,
    back_up,
    backed_up_with_expired_documents,
    data_of,
    made_by,
    make_ttls,
    succeeded,
)
from tests.support.waiting import until

pytestmark = pytest.mark.real
slow = pytest.mark.slow
BRISK_MONITOR = {"setParameter.ttlMonitorSleepSecs": 1}


def counts(hosted):
    with data_of(hosted) as data:
        return [data[name].count_documents({}) for name in EXPIRING]


def monitors(hosted):
    """Whether it runs, on each member that holds the customer's data."""
    parts = {member["address"]: member["part"] for member in hosted.deployment["members"]}
    holders = [server for server in hosted.servers if parts[server.address] not in ("config", "routers")]
    asked = {"getParameter": 1, "ttlMonitorEnabled": 1}
    return {server.ask(asked)["ttlMonitorEnabled"] for server in holders}


def await_a_pass(server):
    def passes():
        return server.ask("serverStatus")["metrics"]["ttl"]["passes"]

    server.ask({"setParameter": 1, "ttlMonitorSleepSecs": 1})
    before = passes()
    until(lambda: passes() > before + 1, timeout=120)


def expiry_of(hosted):
    state = hosted.api.get(f"databases/{hosted.id}/expiry/").json()
    ttls = [(ttl["collection"], ttl["seconds"], ttl["expired_documents"]) for ttl in state["ttls"]]
    return state["paused_at"] and ttls


def resume(hosted):
    succeeded(hosted.stack, hosted.api.post(f"databases/{hosted.id}/resume-expiry/"))
    assert expiry_of(hosted) is None


PENDING = [(name, HOUR, 1) for name in EXPIRING]


def test_expired_documents_outlast_a_restore_and_a_crash_until_expiry_is_resumed(host):
    source = host("8.0.23", plan="single", options=BRISK_MONITOR)
    with made_by(source, "restore", backup=backed_up_with_expired_documents(source)) as restored:
        assert "TTL expiry is paused" in restored.operations[0]["reason"]
        restored.primary.kill()
        restored.await_healthy()
        with data_of(restored) as data:
            make_ttls(data)
        assert (monitors(restored), counts(restored), expiry_of(restored)) == ({False}, [2, 2], PENDING)
        resume(restored)
        until(lambda: counts(restored) == [1, 1])


@slow
def test_the_pause_outlasts_a_version_change_and_passes_to_a_clone_and_its_end_outlasts_a_restart(host):
    source = host("7.0.34", plan="single")
    backup = backed_up_with_expired_documents(source)
    with made_by(source, "restore", backup=backup, plan="production") as restored:
        assert restored.change("8.0.23")["state"] == "succeeded"
        assert (monitors(restored), counts(restored)) == ({False}, [2, 2])
        with made_by(restored, "clone", plan="single", version="6.0.16") as clone:
            assert (monitors(clone), expiry_of(clone)) == ({False}, PENDING)
        resume(restored)
        assert monitors(restored) == {True}
        restored.secondaries[0].kill()
        restored.await_healthy()
        assert monitors(restored) == {True}
    with made_by(source, "clone", plan="single") as clone:
        assert (monitors(clone), expiry_of(clone)) == ({True}, None)


@slow
@pytest.mark.parametrize("version", ["6.0.16", "8.3.7"])
def test_a_sandbox_is_paused_beside_neighbours_that_are_not_and_its_backup_keeps_the_true_ttls(host, version):
    source = host(version, plan="single")
    backup = backed_up_with_expired_documents(source)
    with made_by(source, "restore", backup=backup, plan="sandbox") as sandbox:
        await_a_pass(sandbox.primary)
        assert (counts(sandbox), expiry_of(sandbox)) == ([2, 2], PENDING)
        of_paused = back_up(sandbox)["id"]
        resume(sandbox)
        until(lambda: counts(sandbox) == [1, 1])
        with made_by(sandbox, "restore", backup=of_paused, plan="single") as again, data_of(again) as data:
            make_ttls(data)
            assert (monitors(again), expiry_of(again)) == ({False}, PENDING)


@slow
def test_a_cluster_is_paused_on_every_shard_unless_it_has_no_ttl(host):
    source = host("8.0.23", plan="single")
    without, backup = back_up(source)["id"], backed_up_with_expired_documents(source)
    with made_by(source, "restore", backup=backup, plan="sharded") as cluster:
        assert (monitors(cluster), expiry_of(cluster)) == ({False}, PENDING)
        resume(cluster)
        assert monitors(cluster) == {True}
    for plan in ("single", "sharded"):
        with made_by(source, "restore", backup=without, plan=plan) as restored:
            assert (monitors(restored), expiry_of(restored)) == ({True}, None)
