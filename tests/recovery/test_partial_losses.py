"""Recoveries in which something has survived, is damaged, or cannot be had again."""

import shutil
import socket

import pytest

from tests.support.backups import back_up, stored_files
from tests.support.database_users import data_at
from tests.support.databases import Hosted
from tests.support.recovery import await_archive, ids_at, keep, lose_home, recover, stack_on
from tests.support.servers import s3_server
from tests.support.three_hosts import Spread, three_hosts
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def captured(stack, hosted, mark):
    """Writes a document, and returns the slice that has it."""
    with data_at(hosted.uri) as data, data.client.start_session() as session:
        data.kept.insert_one({"_id": mark}, session=session)
        position = session.operation_time.time << 32 | session.operation_time.inc

    def holder():
        slices = stored_files(stack, f"{hosted.id}/oplog/*")
        return next((path for path in slices if int(path.name.split(".")[0].split("-")[1]) >= position), None)

    return until(holder)


def test_damage_in_the_store_costs_only_what_it_must_and_is_named():
    with stack_on("sqlite") as stack:
        shop = Hosted.create(stack, name="shop", members=[{}])
        back_up(shop)
        captured(stack, shop, "first")
        newest = back_up(shop)
        captured(stack, shop, "second")
        damaged = captured(stack, shop, "third")
        captured(stack, shop, "fourth")
        uri, (server,) = shop.uri, shop.servers
        stack.down()
        shutil.rmtree(server.folder)
        damaged.write_bytes(damaged.read_bytes()[:-1])
        read = f"from provisioning.models import *; print(Backup.objects.get(pk='{newest['id']}').sha256)"
        snapshot = stack.manage("shell", "--no-imports", "-c", read)
        stored_files(stack, f"{shop.id}/repositories/*/snapshots/{snapshot}")[0].unlink()

        said = recover(stack)
        assert "did not restore" in said
        assert "A part of its captured oplog is damaged" in said
        assert ids_at(uri) == {"first", "second"}


def test_sql_that_has_outlasted_the_home_is_kept_and_a_taken_port_is_only_a_delay(tmp_path):
    with s3_server() as s3, stack_on("postgresql", **s3.env) as stack:
        (key := tmp_path / "backup.key").write_text(stack.manage("backup_key"))
        new = Hosted.create(stack, name="new", members=[{}])
        uri, (server,) = new.uri, new.servers
        keep(uri, "never backed up")
        await_archive(stack)
        lose_home(stack)
        assert "This home folder has no backup key" in stack.run("recover", "--port", stack.port).stderr

        with socket.create_server(("127.0.0.1", int(server.address.rpartition(":")[2]))):
            said = recover(stack, "--key", key)
            assert "The metadata database still exists" in said
            assert f"NOT RECOVERED. Another process is using the port of {server.address}" in said
        assert "It had no backup, and is back EMPTY" in stack.manage("recover")
        keep(uri, "after")
        assert (ids_at(uri), new.uri) == ({"after"}, uri)


@pytest.mark.xdist_group("three_hosts")
def test_lost_agents_are_replaced_or_written_off_and_a_surviving_member_keeps_its_data():
    with three_hosts() as cluster:
        control, (birch, cedar) = cluster.control, cluster.agents
        for machine in cluster.machines:
            machine.env |= cluster.bucket.env
        control.up("--address", control.address, "--zone", "a")
        cluster.join(birch, "b"), cluster.join(cedar, "c")
        shop = Spread.create(control, name="shop", tls="off")
        assert set(shop.machines) == set(cluster.machines)
        back_up(shop)
        uri = shop.uri
        keep(uri, "first")
        survivor = next(server for server in shop.servers if server.home == control.home)
        with survivor.client() as client:
            until(lambda: client.shop.kept.count_documents({}))
        process, ids = survivor.process, {machine: machine.id for machine in cluster.agents}

        def replace(machine):
            (keys := machine.home / "keys").write_text(control.manage("keys"))
            until(lambda: cluster.api.get(f"hosts/{ids[machine]}/").json()["state"] == "silent", interval=1)
            machine.agent("--keys", keys, "--address", machine.address, "--replace-host")

        lose_home(birch), lose_home(cedar)
        replace(birch), replace(cedar)
        with control.cable.inside():
            assert "the members that still had files" in control.manage("recover")
        assert (ids_at(uri), survivor.process) == ({"first"}, process)

        # Now every host, of which one never comes back.
        (key := cluster.bucket.folder / "backup.key").write_text(control.manage("backup_key"))
        keep(uri, "second")
        back_up(shop), await_archive(control)
        for machine in cluster.machines:
            lose_home(machine)
        with control.cable.inside():
            said = recover(control, "--key", key, "--bind", control.address, "--keep-access")
        assert "The host birch has sent no heartbeat" in said
        replace(birch)
        with control.cable.inside():
            said = control.manage("recover", "--write-off", cedar.address)
        assert "so has its connection string" in said
        assert (ids_at(uri), cedar.address in shop.uri) == ({"first", "second"}, False)
