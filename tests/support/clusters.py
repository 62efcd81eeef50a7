"""A sharded cluster in a real stack. What it says of the cluster comes from the servers."""

import random
import threading
import uuid
from contextlib import contextmanager
from itertools import groupby

import pymongo

from tests.support import history
from tests.support.backups import succeeded
from tests.support.databases import Hosted, Server
from tests.support.waiting import until
from tests.support.writer import Writer

ACCOUNTS = 200
# Five processes in place of eleven, for what does not depend on elections.
SMALL = {
    "slug": "small-cluster",
    "name": "Small cluster",
    "topology": "sharded",
    "members": [{}],
    "memory_mb": 1024,
    "storage_gb": 4,
    "price": "100",
}


def small_plan(stack):
    if stack.api.get(f"plans/{SMALL['slug']}/").status_code == 404:
        response = stack.api.post("plans/", json=SMALL)
        assert response.status_code == 201, response.text
    return SMALL["slug"]


def open_accounts(cluster, data):
    for name in ("accounts", "transfers"):
        cluster.shard(name)
    data.accounts.insert_many([{"_id": n, "balance": 100} for n in range(ACCOUNTS)], ordered=False)
    data.create_collection("receipts")


def total(data):
    return sum(account["balance"] for account in data.accounts.find())


@contextmanager
def transferring(data):
    """Between accounts on both shards, so that only a backup of one moment has the right total."""
    over, done = threading.Event(), []

    def transfer(session):
        for number, amount in zip(random.sample(range(ACCOUNTS), 2), (-7, 7), strict=True):
            data.accounts.update_one({"_id": number}, {"$inc": {"balance": amount}}, session=session)
        data.transfers.insert_one({}, session=session)
        data.receipts.insert_one({}, session=session)

    def work():
        with data.client.start_session() as session:
            while not over.is_set():
                done.append(session.with_transaction(transfer))

    (thread := threading.Thread(target=work)).start()
    try:
        until(lambda: done)
        yield done
    finally:
        over.set()
        thread.join()


class Router(Server):
    def client(self, timeout=10):
        password = (self.folder / "key").read_text()
        return pymongo.MongoClient(
            self.address, username="changeover", password=password, timeoutMS=timeout * 1000
        )


class Cluster(Hosted):
    @classmethod
    def of(cls, hosted):
        return cls(hosted.stack, hosted.id, hosted.deployment_id, hosted.api)

    @property
    def parts(self):
        """By address."""
        return {member["address"]: member["part"] for member in self.deployment["members"]}

    @property
    def servers(self):
        parts = self.parts
        return [Router(**vars(s)) if parts[s.address] == "routers" else s for s in super().servers]

    def part(self, name):
        parts = self.parts
        return [server for server in self.servers if parts[server.address] == name]

    def primary_of(self, name):
        return until(lambda: next((server for server in self.part(name) if server.role == "primary"), None))

    def number_of(self, server):
        return next(m["number"] for m in self.deployment["members"] if m["address"] == server.address)

    @property
    def fcvs(self):
        return {server.fcv for server in self.servers if not isinstance(server, Router)}

    @property
    def balancer_is_on(self):
        return self.part("routers")[0].ask("balancerStatus")["mode"] != "off"

    @property
    def leftovers(self):
        """What an operation borrows from the sets, if they still have it."""
        found = []
        for name in set(self.parts.values()) - {"routers"}:
            primary = self.primary_of(name)
            if primary.ask("replSetGetConfig")["config"]["settings"]["heartbeatIntervalMillis"] != 2000:
                found.append(f"fast heartbeats in {name}")
            window = "minSnapshotHistoryWindowInSeconds"
            if primary.ask({"getParameter": 1, window: 1})[window] != 300:
                found.append(f"a long history in {name}")
        return found

    def stages_stopped(self, since):
        """Config, shards and routers in their order, each with how many members were stopped in a row."""
        stages = {address: "shards" if "shard" in part else part for address, part in self.parts.items()}
        stopped = (stages[stop.address] for stop in history.stops(self, since))
        return [(name, len(list(stops))) for name, stops in groupby(stopped)]

    def do(self, action, **body):
        return succeeded(self.stack, self.post(action, **body))

    def shard(self, collection, key="_id", strategy="hash"):
        return self.do("shard-collection", collection=collection, key=[key], strategy=strategy)

    @property
    def distribution(self):
        response = self.api.get(f"deployments/{self.deployment_id}/distribution/")
        assert response.status_code == 200, response.text
        return response.json()

    def spread_of(self, collection):
        return next(found for found in self.distribution["collections"] if found["name"] == collection)

    def documents_by_shard(self, collection):
        return {holding["shard"]: holding["documents"] for holding in self.spread_of(collection)["shards"]}

    def writer(self, **options):
        """Its writes go to every shard."""
        self.shard(name := f"writes_{uuid.uuid4().hex[:8]}")
        return Writer(self.uri, collection=name, **options)
