"""Stable names with real drivers, TLS and a real name server, on hosts in network namespaces."""

from contextlib import ExitStack
from urllib.parse import quote

import pytest

from tests.support import journals, network
from tests.support.backups import back_up, succeeded
from tests.support.name_server import name_server
from tests.support.three_hosts import Spread, three_hosts
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("stable_names")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # First, since there is no way out of the namespaces.
    applications = journals.with_node(tmp_path_factory.mktemp("applications"))
    with three_hosts() as cluster, name_server(network.SWITCH_ADDRESS, 53) as server:
        for machine in cluster.machines:
            machine.env |= server.env | cluster.bucket.env
        cluster.control.up("--address", cluster.control.address, "--zone", "a", "--capacity-mb", "16384")
        cluster.writing = lambda uri, folder: journals.writing(uri, folder, applications, server.as_resolver)
        yield cluster


def srv_uri(hosted):
    uri = hosted.api.get(f"databases/{hosted.id}/connection/").json()["srv_uri"]
    return uri.replace("changeover-ca.pem", quote(hosted.ca_file))


def test_the_first_string_outlasts_a_move_of_every_member_and_a_restore_in_place(cluster, tmp_path):
    with ExitStack() as stack:
        hosted = stack.enter_context(Spread.create(cluster.control, "8.0.23"))
        uri, backup = srv_uri(hosted), back_up(hosted)["id"]
        assert hosted.machines == [cluster.control] * 3
        with cluster.writing(uri, tmp_path) as running:
            for agent, zone in zip(cluster.agents, "bc", strict=True):
                cluster.join(agent, zone)
            cluster.ask(cluster.control, "drain")
            until(lambda: cluster.events("host.drained"), timeout=600, interval=1)
        assert {*hosted.machines} == {*cluster.agents}
        for name, numbers in journals.stored(hosted).items():
            assert (running[name].errors, numbers) == ([], list(range(1, len(numbers) + 1)))

        assert srv_uri(hosted) == uri
        with cluster.writing(uri, tmp_path) as started_afterwards:
            succeeded(
                cluster.control,
                hosted.api.post(f"databases/{hosted.id}/restore-in-place/", json={"backup": backup}),
            )
        for name, numbers in journals.stored(hosted).items():
            print(name, started_afterwards[name].longest_gap())
            assert started_afterwards[name].errors == []
            assert numbers[0] > 1
            assert numbers == list(range(numbers[0], numbers[-1] + 1))
