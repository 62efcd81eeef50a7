import pymongo
import pytest
from pymongo.errors import OperationFailure, WriteConcernError

from provisioning.drivers import majority
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_write_that_no_majority_has_is_an_error_and_so_is_its_repeat():
    user = {"createUser": "app", "pwd": "secret", "roles": [], "maxTimeMS": 1500}
    with (
        PlainSet(shared_mongod("8.0.23"), [{}, {"priority": 0}]) as servers,
        pymongo.MongoClient(servers.primary().address, directConnection=True) as client,
    ):
        assert majority.command(client.shop, {"create": "orders"})["ok"]
        servers.client(servers.members[1]).admin.command("fsync", lock=True)
        for body in ({"create": "items", "maxTimeMS": 300}, user, user):
            with pytest.raises(WriteConcernError, match="a majority did not acknowledge a write"):
                majority.command(client.shop, body)
        servers.client(servers.members[1]).admin.command("fsyncUnlock")
        with pytest.raises(OperationFailure, match="already exists"):
            majority.command(client.shop, user | {"maxTimeMS": 30_000})
