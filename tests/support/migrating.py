"""Runs single steps of a live migration in the test's own process, against real servers."""

from contextlib import contextmanager

import pymongo
from pymongo.errors import OperationFailure

from provisioning.engine.memory import Memory
from provisioning.engine.outcomes import Call
from provisioning.imports.params import MigrateParams
from provisioning.models import Operation
from provisioning.runtime import hosts
from tests.support.engine import HERE, advanced
from tests.support.waiting import until


def run_tasks(database, *tasks, secret="", source=None):
    memory = Memory()
    memory.push(Call(tasks))
    operation = Operation.objects.create(
        team=database.team,
        database=database,
        deployment=database.deployment,
        kind="migrate",
        title="Migrate",
        step=memory.task.step,
        memory=memory.as_json(),
        secret=secret,
        params=MigrateParams(False, ["shop", "logs"], has_all=False, users=True, source=source).as_json(),
    )
    until(lambda: advanced(operation, [*HERE, hosts.own_queue()]).is_finished)
    assert operation.state == "succeeded", operation.reason
    database.refresh_from_db()
    return operation


@contextmanager
def logged_in(address, name, password, home="admin", **options):
    with pymongo.MongoClient(
        address,
        username=name,
        password=password,
        authSource=home,
        directConnection=True,
        timeoutMS=30_000,
        **options,
    ) as client:
        yield client


def refusal_of(action):
    """MongoDB's error code, or None if it was allowed."""
    try:
        action()
    except OperationFailure as error:
        return error.code
    return None
