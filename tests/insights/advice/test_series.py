"""The profiler's entries, explain's answers and the index commands differ from series to series."""

import pytest

from tests.support.advice import workload
from tests.support.advice.live import Routes, application, fill
from tests.support.inside import database_on
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.mark.parametrize("version", ["6.0.16", "7.0.34", "8.0.23", "8.3.7"])
def test_shapes_advice_and_builds(version, team, member, api_as):
    with PlainSet(shared_mongod(version), [{}], auth=True) as servers:
        database = database_on(servers, team, version=version)
        routes = Routes(api_as(member), database)
        with application(servers, database) as client:
            app = client[database.namespace]
            fill(app.orders)
            workload.run_and_check(routes, app, bulk=version >= "8")
            assert servers.client()[database.namespace]["system.profile"].options()["size"] == 16 * 2**20
            for addition in routes.advice()["add"]:
                assert routes.build(addition["keys"]).state == "succeeded"
            assert routes.advice()["add"] == []
            compared = {
                shape: row["comparison"] for shape, row in routes.shapes().items() if row["comparison"]
            }
            assert {shape.partition("(")[0] for shape in compared} == {
                "find", "count", "update", "delete", "findAndModify", "distinct", "aggregate"
            }  # fmt: skip
            for shape, comparison in compared.items():
                assert (
                    comparison["after"]["documents_examined"] < comparison["before"]["documents_examined"]
                ), shape

            routes.profile(slow_ms=60_000)
            app.orders.update_many({"user": 3, "state": "s3"}, {"$set": {"note": 1}})
            assert not routes.shapes()["update({ state: ?, user: ? })"]["comparison"]["is_trial"]
            assert "share the same tags" in routes.build("tags", unique=True).reason
