import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pymongo
import pytest

from provisioning.drivers import write_lock
from provisioning.drivers.connections import Access
from provisioning.switchover.jobs import hand_over, verdicts
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.stack import CHECKOUT
from tests.support.waiting import until

ONE = {"$inc": {"n": 1}}
LOCK = """
import pickle, sys, time
from provisioning.drivers import guard, write_lock
from provisioning.switchover.jobs import verdicts
member, path, silence = pickle.load(sys.stdin.buffer)
with guard.standing_by(verdicts.release, member, path, silence) as arm:
    write_lock.lock(member, 20)
    arm()
    print("locked", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def member(lone_server):
    endpoint = Access(lone_server.key, "").member(lone_server.members[0].address)
    yield endpoint
    write_lock.unlock(endpoint)


@contextmanager
def locking_job(member, verdict, silence):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", LOCK], cwd=CHECKOUT, **pipes) as job:
        try:
            job.stdin.write(pickle.dumps((member, str(verdict), silence)))
            job.stdin.flush()
            assert job.stdout.readline() == b"locked\n"
            yield
        finally:
            job.kill()


@pytest.mark.real
@pytest.mark.slow
def test_a_killed_job_leaves_no_lock(member, tmp_path):
    with locking_job(member, verdicts.new_path(tmp_path), 600):
        assert write_lock.is_locked(member)
    until(lambda: not write_lock.is_locked(member))


@pytest.mark.real
@pytest.mark.slow
def test_a_job_that_takes_too_long_loses_its_lock_and_cannot_seal(member, tmp_path):
    with locking_job(member, verdict := verdicts.new_path(tmp_path), 0.5):
        until(lambda: not write_lock.is_locked(member))
        assert not verdicts.seal(verdict, 4)
    assert verdicts.sealed_term(tmp_path) == 0


@pytest.mark.real
def test_a_sealed_primary_stays_locked(member, tmp_path):
    write_lock.lock(member, 20)
    verdict = verdicts.new_path(tmp_path)
    assert verdicts.seal(verdict, 4)
    verdicts.release(member, str(verdict))
    assert (write_lock.is_locked(member), verdicts.sealed_term(tmp_path)) == (True, 4)


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize("version", ["6.0.16", "7.0.34", "8.0.23", "8.3.7"])
def test_a_write_is_in_doubt_once_it_has_applied_anything(version):
    with (
        ThreadPoolExecutor(8) as pool,
        PlainSet(shared_mongod(version), [{}, {"votes": 0, "priority": 0}], auth=True) as servers,
    ):
        primary = Access(servers.key, "").member(servers.primary().address)
        with pymongo.MongoClient(servers.uri("root"), w=1, serverSelectionTimeoutMS=5000) as client:
            data = client.shop
            for name in ("bulk", "many", "unacknowledged", "committed", "late"):
                data[name].insert_many(
                    {"_id": n, "n": 0} for n in range(20_000 if name in ("bulk", "many") else 2)
                )
            servers.members[1].kill()
            both = pymongo.WriteConcern(2)

            def commit():
                with client.start_session() as session, session.start_transaction(write_concern=both):
                    data.committed.update_one({"_id": 0}, ONE, session=session)

            # Each document takes a while to match, so that the lock comes before the last.
            slow = {"n": 0, "$expr": {"$gt": [{"$size": {"$range": [0, {"$add": ["$n", 50_000]}]}}, 0]}}
            writes = {
                "unacknowledged": lambda: data.get_collection(
                    "unacknowledged", write_concern=both
                ).update_one({}, ONE),
                "committed": commit,
                "bulk": lambda: data.bulk.bulk_write([pymongo.UpdateOne(slow, ONE)] * 20_000),
                "many": lambda: data.many.update_many(slow, ONE),
            }
            for name, write in writes.items():
                pool.submit(write)
                until(lambda name=name: data[name].find_one({"_id": 0})["n"])
            write_lock.lock(primary, 30)
            pool.submit(data.late.update_one, {}, ONE)
            pool.submit(data.late.insert_one, {})
            pool.submit(data.late.find_one_and_update, {}, ONE)
            waiting = [
                {"$currentOp": {"allUsers": True}},
                {"$match": {"effectiveUsers.user": "root", "command.maxAwaitTimeMS": None}},
            ]
            until(lambda: len(list(servers.client().admin.aggregate(waiting))) >= 7)
            found = sorted(write.namespace for write in write_lock.writes_in_doubt(primary))
            assert len(found) == len(writes), found
            assert "shop.late" not in found
            assert {"shop.bulk", "shop.many"} <= {*found}


@pytest.mark.real
@pytest.mark.slow
def test_a_seal_holds_only_until_the_old_set_serves_again():
    with PlainSet(shared_mongod("8.0.23"), [{}], auth=True) as servers:
        old = [Access(servers.key, "").member(servers.members[0].address)]
        before = servers.client().admin.command("replSetGetStatus")["term"] - 1
        write_lock.lock(old[0], 20)
        assert not hand_over.is_serving_again(old, "another set", before)
        servers.members[0].restart()
        servers.primary()
        assert until(lambda: hand_over.is_serving_again(old, "another set", before))
        own = servers.client().admin.command("replSetGetConfig")["config"]["settings"]["replicaSetId"]
        assert not hand_over.is_serving_again(old, str(own), before)
