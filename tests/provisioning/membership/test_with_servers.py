"""Changes of shape on real servers, while an application writes."""

import pymongo
import pytest

from provisioning.domain.layout import MemberConfig
from tests.support.membership import (
    ask_to_change,
    ask_to_remove,
    ask_to_resync,
    documents,
    ended,
    oplog_mb,
    refusal,
    seats,
    step_names,
    warnings,
)
from tests.support.rolls import leftovers
from tests.support.writer import Writer

pytestmark = pytest.mark.real


@pytest.mark.slow
def test_a_standalone_grows_into_a_set_and_outlives_its_first_server(host):
    hosted = host(plan="single")
    first, old_uri = hosted.primary, hosted.uri
    with pymongo.MongoClient(old_uri) as client:
        client.get_default_database().before.insert_many({"n": n} for n in range(500))

    with Writer(old_uri) as writer:
        converted = ended(hosted, hosted.post("convert", members=[{}, {"priority": 2}]))
    assert (writer.lost, seats(hosted)[first.address], hosted.primary) == (
        [],
        MemberConfig(priority=2),
        first,
    )
    assert "connection string has changed" in converted["reason"]
    assert converted["result"]["pause_seconds"] > 0
    assert hosted.api.get(f"databases/{hosted.id}/").json()["plan"] == "production"
    assert old_uri.partition("@")[0] == hosted.uri.partition("@")[0]
    second = hosted.servers[1]

    with Writer(hosted.uri) as writer:
        ended(hosted, hosted.post("resize-oplog", size_mb=1100))
        assert [oplog_mb(server) for server in hosted.servers] == [1100, 1100]

        added = ended(hosted, hosted.post("members", arbiterOnly=True))
        assert step_names(added)[2:4] == ["write_concern", "reconfigure"]
        assert "An arbiter does not acknowledge writes" in warnings(added)["write_concern"]
        assert first.ask("getDefaultRWConcern")["defaultWriteConcern"]["w"] == "majority"

        assert refusal(ask_to_resync(hosted, first)) == "check_failed_member"
        ended(hosted, ask_to_resync(hosted, second))
        assert (oplog_mb(second), seats(hosted)[second.address]) == (1100, MemberConfig())
        assert list(second.folder.glob("data-*")) == []

        hidden = ended(hosted, ask_to_change(hosted, first, hidden=True))
        assert "step_down" in step_names(hidden)
        assert (hosted.primary, seats(hosted)[first.address]) == (
            second,
            MemberConfig(priority=0, hidden=True),
        )

        ended(hosted, ask_to_remove(hosted, first))
    assert (writer.lost, writer.errors, leftovers(hosted)) == ([], [], [])
    assert (first.process, first.folder.exists(), first.address in hosted.uri) == (None, False, False)
    assert [member["number"] for member in hosted.deployment["members"]] == [1, 2]
    assert documents(hosted, second, "before") == 500
    assert refusal(ask_to_remove(hosted, second)) == "last_copy"
