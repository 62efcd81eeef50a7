"""A control plane and two agents, each in a network namespace and a home of its own."""

import json
from contextlib import ExitStack, contextmanager

import redis

from controlplane.home import Home
from tests.fixtures.stack import BRISK
from tests.support import network
from tests.support.databases import Hosted, Server
from tests.support.programs import shared_mongod, shared_package, shared_redis, shared_tools
from tests.support.servers import postgresql, redis_server, s3_server
from tests.support.stack import Stack
from tests.support.waiting import until

VERSIONS = ("7.0.34", "8.0.23")
SETTINGS = BRISK | {
    "CHANGEOVER_HOST_SILENT_SECONDS": 20,
    "CHANGEOVER_LEASE_SECONDS": 6,
    "CHANGEOVER_MEMBER_DEADLINE_SECONDS": 180,
    "CHANGEOVER_LAST_BACKUP_DAYS": 1,
}


class Machine(Stack):
    def __init__(self, name, cable, env):
        super().__init__(env, VERSIONS, autostart=False)
        self.name, self.cable, self.address = name, cable, cable.address
        self.url = f"http://{self.address}:{self.port}"

    @property
    def id(self):
        return (Home(self.home).private / "host.id").read_text()

    def up(self, *options):
        with self.cable.inside():
            self.start(command=[self.program, "up", "--bind", self.address, "--name", self.name, *options])

    def agent(self, *options):
        with self.cable.inside():
            self.launch([self.program, "agent", *options], "The agent is ready")


class Spread(Hosted):
    """A database whose members are in several homes."""

    @property
    def servers(self):
        found = {}
        for machine in self.stack.machines:
            for config in Home(machine.home).members.glob("*-*-*-*-*/mongod-*.conf"):
                try:
                    net = json.loads(config.read_text())["net"]
                except FileNotFoundError:
                    continue
                address = f"{net['bindIp']}:{net['port']}"
                found[address] = Server(address, machine.home, config.parent)
        addresses = [member["address"] for member in self.deployment["members"]]
        return (
            [found[a] for a in addresses] if found.keys() >= set(addresses) else until(lambda: self.servers)
        )

    @property
    def machines(self):
        """Of its members, in their order."""
        return [self.machine_of(member["address"]) for member in self.deployment["members"]]

    def machine_of(self, address):
        return next(machine for machine in self.stack.machines if address.startswith(f"{machine.address}:"))

    def delete(self, backup=False):
        response = self.api.delete(f"databases/{self.id}/", params={"backup": backup})
        return None if response.status_code == 404 else self.stack.wait(response)


class Cluster:
    def __init__(self, machines, broker, bucket):
        self.control, *self.agents = self.machines = machines
        self.control.machines, self.broker, self.bucket = machines, broker, bucket

    @property
    def api(self):
        return self.control.api

    def join(self, machine, zone):
        keys = machine.home / "keys"
        keys.write_text(self.control.manage("keys"))
        described = f"--address {machine.address} --name {machine.name} --zone {zone} --capacity-mb 16384"
        machine.agent("--keys", keys, *described.split())

    def host(self, machine):
        return self.api.get(f"hosts/{machine.id}/").json()

    def ask(self, machine, action):
        response = self.api.post(f"hosts/{machine.id}/{action}/")
        assert response.status_code == 200, response.text

    def await_state(self, machine, state):
        until(lambda: self.host(machine)["state"] == state, timeout=240, interval=1)

    def events(self, kind):
        return [
            event["message"] for event in self.api.get("events/", params={"kind": kind}).json()["results"]
        ]

    def messages_for(self, machine):
        with redis.Redis.from_url(self.broker.url, socket_timeout=10) as client:
            return sum(map(client.llen, client.scan_iter(f"*.{machine.id}", _type="list")))


@contextmanager
def three_hosts():
    """Nothing of Changeover runs yet."""
    # Installed first, since there is no way out of the namespaces.
    for name in ("postgresql", "minio-server"):
        shared_package(name)
    shared_redis(), shared_tools(), [*map(shared_mongod, VERSIONS)]
    with ExitStack() as stack:
        stack.enter_context(network.switch())
        sql, broker, bucket = (
            stack.enter_context(server(address=network.SWITCH_ADDRESS))
            for server in (postgresql, redis_server, s3_server)
        )
        env = SETTINGS | {"DATABASE_URL": sql.url, "REDIS_URL": broker.url}
        machines = [
            stack.enter_context(Machine(name, stack.enter_context(network.port(number)), env))
            for number, name in enumerate(("ash", "birch", "cedar"), 1)
        ]
        yield Cluster(machines, broker, bucket)
