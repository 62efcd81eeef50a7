"""The manual's commands for getting data out with other programs only, run as they are printed."""

import os
import re
import shutil
import subprocess

import bson
import pytest

from controlplane.home import Home
from provisioning.drivers import oplog
from tests.support.backups import back_up, data_of, stored_files
from tests.support.databases import Hosted
from tests.support.processes import free_port, kill_processes_in
from tests.support.programs import shared_mongod, shared_package, shared_tools
from tests.support.recovery import await_archive
from tests.support.stack import CHECKOUT
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.mark.parametrize("version", ["7.0.34", "8.0.23"])
def test_the_printed_commands_dump_the_backup_and_all_of_its_oplog(stack, tmp_path, version):
    section = (CHECKOUT / "docs/recovery.md").read_text().split("## Without Changeover")[1].split("\n## ")[0]
    listing, given, *steps = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    with Hosted.create(stack, version, members=[{}]) as hosted, data_of(hosted) as data:
        data.orders.insert_many({"_id": number, "n": 0} for number in range(100))
        data.orders.create_index("n")
        back_up(hosted)
        data.orders.update_many({"_id": {"$lt": 50}}, {"$inc": {"n": 1}})
        hosted.api.post(f"databases/{hosted.id}/users/", json={"name": "reader", "rights": "read"})
        with data.client.start_session() as session:
            session.with_transaction(lambda session: data.payments.insert_one({"_id": 1}, session=session))
            data.orders.delete_one({"_id": 99}, session=session)
            last = oplog.position_of(session.operation_time)
        slices = f"{hosted.id}/oplog/*"
        until(
            lambda: any(int(re.split(r"[-.]", path.name)[1]) >= last for path in stored_files(stack, slices))
        )
        expected = {name: list(data[name].find()) for name in ("orders", "payments")}
        await_archive(stack)
        for name in ("control-plane", hosted.id):
            shutil.copytree(Home(stack.home).backups / name, tmp_path / "store" / name)
    (tmp_path / "backup.key").write_text(stack.manage("backup_key") + "\n")

    folders = [
        shared_mongod(version).parent,
        shared_tools(),
        *map(shared_package, ("restic", "age", "jq", "zstd")),
    ]
    env = {"PATH": ":".join([*map(str, folders), os.defpath]), "HOME": str(tmp_path)}

    def run(script):
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=500)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    assert hosted.id in run(listing)
    assert re.findall(r"(\w+)=", given) == ["DATABASE", "PORT"]
    try:
        run(f"DATABASE={hosted.id} PORT={free_port()}\n" + "".join(steps))
    finally:
        kill_processes_in(tmp_path)
    dump = tmp_path / "dump" / data.name
    assert {name: bson.decode_all((dump / f"{name}.bson").read_bytes()) for name in expected} == expected
    assert "n_1" in (dump / "orders.metadata.json").read_text()
