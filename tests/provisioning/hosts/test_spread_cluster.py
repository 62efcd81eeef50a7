"""A sharded cluster whose sets are spread over three hosts is backed up and restored on all of them."""

import pytest
from pymongo.read_preferences import Secondary

from tests.support.backups import ask_for, back_up, data_of, moment, succeeded
from tests.support.clusters import ACCOUNTS, SMALL, Cluster, open_accounts, total, transferring
from tests.support.databases import timeline
from tests.support.three_hosts import Spread, three_hosts

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_each_part_is_copied_and_restored_on_its_own_host_and_the_other_members_sync():
    with three_hosts() as fleet:
        for machine in fleet.machines:
            machine.env |= fleet.bucket.env
        control = fleet.control
        control.up("--address", control.address, "--zone", "a", "--capacity-mb", "16384")
        for agent, zone in zip(fleet.agents, "bc", strict=True):
            fleet.join(agent, zone)
        assert fleet.api.post("plans/", json=SMALL | {"members": [{}, {}]}).status_code == 201
        with Spread.create(control, "8.0.23", SMALL["slug"]) as source:
            with data_of(source) as data:
                open_accounts(Cluster.of(source), data)
                with transferring(data) as done:
                    backup = back_up(source)
                    least, busy, most = len(done), moment(), len(done) + 1
            steps = fleet.api.get(f"operations/{backup['operation']}/").json()["steps"]
            copied = [step["title"].split()[2] for step in steps if step["name"] == "flush"]
            assert len({source.machine_of(address) for address in copied}) > 1
            succeeded(control, fleet.api.post(f"backups/{backup['id']}/drill/"))

            operation = control.wait(ask_for(source, "restore", at=busy), timeout=900)
            print(timeline(operation))
        with Spread(control, operation["database"], operation["deployment"]) as made, data_of(made) as data:
            assert operation["state"] == "succeeded", operation["reason"]
            assert total(data) == ACCOUNTS * 100
            assert least <= data.transfers.count_documents({}) == data.receipts.count_documents({}) <= most
            secondaries = data.client.get_database(data.name, read_preference=Secondary())
            assert total(secondaries) == ACCOUNTS * 100
