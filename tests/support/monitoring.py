from insights.latest import latest_readings
from insights.sampling.recorder import record
from insights.sampling.sampler import Sampler
from insights.sampling.targets import Fleet
from provisioning.models import Database, Deployment, DeploymentState, Plan, Topology
from tests.support.waiting import until


def make_database(team, name="shop", addresses=("db1:27017", "db2:27017"), *, host=None, **deployment_fields):
    """Rows only. With a host it is managed, and otherwise watched."""
    fields = {"state": DeploymentState.READY, "topology": Topology.REPLICA_SET, "version": "8.0.23"}
    deployment = Deployment.objects.create(team=team, managed=bool(host), **fields | deployment_fields)
    for number, address in enumerate(addresses):
        deployment.members.create(number=number, address=address, host=host)
    # A test with a live server flushes every table, the shipped plans too.
    plan = (
        host
        and Plan.objects.get_or_create(
            {"members": [], "memory_mb": 1024, "storage_gb": 4}, slug="production"
        )[0]
    )
    return Database.objects.create(team=team, name=name, namespace=name, plan=plan, deployment=deployment)


class Monitor:
    """The real sampler, with its rounds run by the test and recorded on the test's own connection."""

    def __init__(self):
        self.sampler = Sampler()

    def begin(self):
        self.sampler.begin_round(Fleet(watched=True).targets())

    def round(self, database):
        self.begin()
        assert self.sampler.wait_until_idle(120)
        record(self.sampler.finished())
        return latest_readings([database.deployment_id]).get(database.deployment_id)

    def until(self, database, condition):
        """The first reading that meets the condition."""
        return until(lambda: condition(reading := self.round(database)) and reading, interval=0.2)


def of(reading, member):
    return next(found for found in reading.members if found.address == member.address)


def make_operation(database, **fields):
    fields = {"kind": "change_version", "state": "succeeded"} | fields
    return database.operations.create(team=database.team, deployment=database.deployment, **fields)


def values_of(shown, key):
    """One chart of the API's answer: each line's values, by its label."""
    charts = (chart for chart in shown["charts"] if chart["key"] == key)
    return {line["label"]: line["values"] for chart in charts for line in chart["lines"]}
