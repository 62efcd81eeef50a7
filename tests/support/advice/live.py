"""A database on real servers, driven through the API in this process."""

import pymongo
from django.utils import timezone

from insights.indexes import workflows as indexes_workflows  # noqa: F401  It registers the steps.
from insights.profiler.models import Profiler
from insights.profiler.reconcile import poll
from provisioning.drivers import customers
from provisioning.drivers.connections import Access
from provisioning.engine import runner
from provisioning.models import Operation
from tests.support.waiting import until


def application(servers, database, member=None):
    """A client with the customer's own rights."""
    primary = servers.primary()
    customers.create_user(Access(servers.key, "").member(primary.address), database.namespace, "app", "pw")
    login = {"username": "app", "password": "pw", "authSource": database.namespace}
    return pymongo.MongoClient((member or primary).address, directConnection=True, **login)


def fill(collection, count=600):
    rows = (
        {"n": n, "user": n % 60, "state": f"s{n % 4}", "tags": [n % 7], "sizes": [1]} for n in range(count)
    )
    collection.insert_many(rows)


class Routes:
    def __init__(self, client, database):
        self.client, self.database, self.base = client, database, f"/api/v1/databases/{database.pk}"

    def send(self, method, route, status=200, **body):
        answer = getattr(self.client, method)(f"{self.base}/{route}/", body)
        assert answer.status_code == status, answer.content
        return answer.json() if answer.content else None

    def profile(self, enabled=True, slow_ms=0, **more):
        return self.send("put", "profiler", enabled=enabled, slow_ms=slow_ms, **more)

    def advice(self, **query):
        return self.send("get", "index-advice", **query)

    def shapes(self):
        return {row["shape"]: row for row in self.send("get", "slow-operations")["results"]}

    def indexes(self, collection="orders"):
        return {row["name"]: row for row in self.send("get", "indexes", collection=collection)["results"]}

    def build(self, keys, collection="orders", **options):
        return finish(self.send("post", "indexes", 202, collection=collection, keys=keys, **options)["id"])

    def tend(self):
        """As the worker does every few seconds."""
        Profiler.objects.exclude(due_at=None).update(due_at=timezone.now())
        poll(self.database.pk)


def finish(operation_id):
    """Runs the operation here, as a worker would."""
    row = Operation.objects.filter(pk=operation_id)
    until(lambda: runner.advance(operation_id, ["operations"]) or row.get().is_finished, timeout=200)
    return row.get()
