"""Log lines as mongod writes them, and a real member whose files are in a home."""

import json
import os
import secrets
import signal
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

import pymongo
from pymongo.errors import PyMongoError

from controlplane.home import Home
from insights.as_customer import page_clients
from provisioning.domain.spec import Spec
from provisioning.drivers import connections, customers
from provisioning.drivers.connections import Access
from provisioning.drivers.mongod import Launch, Mongod
from provisioning.drivers.unix_users import UnixUser
from provisioning.models import Topology
from tests.support.monitoring import make_database
from tests.support.processes import free_port
from tests.support.programs import link_programs
from tests.support.waiting import until

ME = UnixUser(os.geteuid(), os.getegid())
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()


def line(message="Hello", *, at=NOON, severity="I", component="NETWORK", id=1, ctx="conn1", **attributes):
    stamp = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
    head = f'{{"t":{{"$date":"{stamp}"}},"s":"{severity}",  "c":"{component}",  "id":{id},   "ctx":"{ctx}",'
    return f'{head}"msg":{json.dumps(message)},"attr":{json.dumps(attributes, separators=(",", ":"))}}}\n'


def append(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as log:
        log.writelines(lines)


def archive(log, number=0):
    return log.with_name(f"{log.name}.2026-03-01T12-00-{number:02}")


def connection(number, since, until=None, *, app="mailer", user="app", db="shop", address="10.0.0.7"):
    """(time, line) for each of its lines."""
    ctx, remote = f"conn{number}", f"{address}:{40000 + number % 20000}"
    doc = {"driver": {"name": "nodejs|Mongoose", "version": "6.3.0|8.1"}, "application": {"name": app}}
    lines = [(since, line(at=since, id=51800, ctx=ctx, remote=remote, doc=doc))]
    if user:
        lines.append((since, line(at=since, id=5286306, ctx=ctx, client=remote, user=user, db=db)))
    return lines + ([(until, line(at=until, id=22944, ctx=ctx, remote=remote))] if until else [])


def in_order(connections):
    return [
        text for _, text in sorted((one for lines in connections for one in lines), key=lambda one: one[0])
    ]


def jobs(count, start, every=0.5, **client):
    return [connection(1000 + n, start + n * every, start + n * every + 0.2, **client) for n in range(count)]


class Server:
    """A standalone that the product's own driver starts."""

    def __init__(self, folder, version="8.0.23", options=None):
        link_programs(folder, [version], redis=False)
        self.home, self.id, self.key = Home(folder), uuid.uuid4(), secrets.token_hex(16)
        self.address = f"127.0.0.1:{free_port()}"
        self.mongod = Mongod(self.home, str(self.id), ME)
        self.endpoint = Access(self.key, "").member(self.address)
        self.launch = Launch(Spec(version, options or {}), self.address, "", 512, self.key)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        page_clients.close_idle()
        self.kill()

    def start(self):
        self.mongod.start(self.launch)
        until(lambda: connections.listens(self.address) or not self.mongod.process)
        assert self.mongod.process, self.mongod.last_error()

    def kill(self):
        if process := self.mongod.process:
            process.send(signal.SIGKILL)
            assert process.ends_within(60)

    def command(self, **body):
        return connections.command(self.endpoint, body, 60)

    def database(self, team, host):
        fields = {"key": self.key, "topology": Topology.STANDALONE}
        database = make_database(team, addresses=[], host=host, **fields)
        database.deployment.members.create(id=self.id, number=0, address=self.address, host=host)
        database.namespace = f"shop_{secrets.token_hex(4)}"
        database.save()
        return database


def add_user(primary, database, name="app"):
    user = database.users.create(username=name, password=secrets.token_hex(12))
    customers.create_user(primary, database.namespace, name, user.password)
    return user


def client_of(user, address, appname="mailer", **options):
    login = {"username": user.username, "password": user.password, "authSource": user.database.namespace}
    return pymongo.MongoClient(address, directConnection=True, appname=appname, **login | options)


@contextmanager
def busy(client, namespace, collection):
    """Runs a query that takes minutes, and yields a list that gets the error which ends it."""
    ended = []

    def query():
        try:
            client[namespace][collection].find_one({"$where": "sleep(200) || false"}, comment=mark)
        except PyMongoError as error:
            ended.append(error)

    def own():
        return list(client.admin.aggregate([{"$currentOp": {}}, {"$match": {"command.comment": mark}}]))

    mark, thread = secrets.token_hex(8), threading.Thread(target=query, daemon=True)
    thread.start()
    try:
        until(lambda: any("planSummary" in op for op in own()))
        yield ended
    finally:
        for op in own():
            client.admin.command("killOp", op=op["opid"])
        thread.join(60)
        client.close()
