"""A sharded cluster comes back as itself from the bucket and the key, as of one cluster time."""

import shutil
import time

import pytest

from tests.support.backups import back_up, backups_of, data_of, made_by, moment
from tests.support.clusters import ACCOUNTS, Cluster, open_accounts, small_plan, total, transferring
from tests.support.recovery import await_archive, lose_home, recover, stack_on
from tests.support.servers import s3_server
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_lost_cluster_comes_back_with_its_string_and_every_transaction_whole(tmp_path):
    with s3_server() as s3, stack_on("sqlite", **s3.env) as stack:
        (key := tmp_path / "backup.key").write_text(stack.manage("backup_key"))
        cluster = Cluster.create(stack, "8.3.7", small_plan(stack))

        def slices(part):
            return sorted((s3.bucket / "fleet" / cluster.id / "oplog" / part).glob("*.age"))

        with data_of(cluster) as data:
            uri, parts = cluster.uri, cluster.parts
            open_accounts(cluster, data)
            await_archive(stack)
            with transferring(data) as done:
                back_up(cluster)
                time.sleep(2)
                least, before = (
                    len(done),
                    {part: len(slices(part)) for part in ("config", "shard0", "shard1")},
                )
                until(lambda: all(len(slices(part)) >= count + 3 for part, count in before.items()), 180)
            lose_home(stack)
            # The parts' captures end at different times, in the midst of the transfers.
            shutil.rmtree(slices("shard1")[-1])
            print(said := recover(stack, "--key", key, "--keep-access"))
            assert "Recovered 1 deployment" in said, said

            cluster.forget_servers()
            assert (cluster.uri, cluster.parts) == (uri, parts)
            # By the application's own client, which has run throughout.
            assert total(data) == ACCOUNTS * 100
            kept = data.transfers.count_documents({})
            assert least <= kept == data.receipts.count_documents({}) < len(done)
            with transferring(data):
                until(lambda: len(backups_of(cluster)) == 2, timeout=300, interval=1)
            kept, after = data.transfers.count_documents({}), moment()
        with made_by(cluster, "restore", at=after, plan="single") as copy, data_of(copy) as data:
            assert (total(data), data.transfers.count_documents({})) == (ACCOUNTS * 100, kept)
        assert not stack.api.get("events/", params={"kind": "backup.hole"}).json()["results"]
