import pytest

from tests.support.three_hosts import Spread, three_hosts
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("three_hosts")]


def test_an_agent_follows_a_new_key_and_corrects_a_restored_row_before_it_starts_its_member():
    with three_hosts() as cluster:
        control, agent = cluster.control, cluster.agents[0]
        control.up()
        cluster.join(agent, "b")
        database = Spread.create(control, plan="single")
        (server,), uri = database.servers, database.uri
        assert database.machines == [agent]

        agent.stop()
        until(lambda: control.run("rotate_key").returncode == 0, timeout=300, interval=2)
        assert "not the keys of the installation" in agent.run("agent").stderr
        cluster.join(agent, "b")
        control.manage("backup", archive := control.home / "state.tar.gz")
        assert database.change("8.0.23")["state"] == "succeeded"

        agent.stop(), control.stop(), server.kill()
        earlier_starts = len(server.versions_started)
        until(lambda: control.run("restore", archive, "--replace").returncode == 0, timeout=300, interval=2)
        control.up()
        assert database.deployment["version"] == "7.0.34"
        assert control.api.delete(f"databases/{database.id}/").json()["code"] == "awaiting_inventory"
        agent.agent()
        until(lambda: server.versions_started[earlier_starts:], timeout=120)
        assert server.versions_started[earlier_starts:] == ["8.0.23"]
        assert (database.deployment["version"], database.uri) == ("8.0.23", uri)
