"""The sizes that running members report."""

from controlplane.home import Home
from provisioning.drivers.isolation import Isolation


def sizes_of(hosted):
    """Each member's cache and cgroup limit, in MB."""

    def of(server):
        cache = server.ask("serverStatus")["wiredTiger"]["cache"]["maximum bytes configured"]
        cgroup = Isolation(Home(server.home), server.folder.name).cgroup
        return cache / 2**20, cgroup and cgroup.memory_limit_mb

    return {of(server) for server in hosted.servers}
