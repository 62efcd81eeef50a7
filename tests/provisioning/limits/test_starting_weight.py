import pytest

from controlplane.home import Home
from provisioning.drivers.isolation import Isolation
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_member_has_more_cpu_only_while_it_starts(host):
    hosted = host(plan="single")
    [server], usual = hosted.servers, hosted.deployment["cpu_weight"]
    isolation, first = Isolation(Home(server.home), server.folder.name), server.process
    server.kill()
    until(lambda: server.process not in (None, first))
    assert isolation.cgroup.cpu_weight == 10 * usual
    until(lambda: isolation.cgroup.cpu_weight == usual, timeout=30)

    assert hosted.run("restart")["state"] == "succeeded"
    assert isolation.cgroup.cpu_weight == usual
