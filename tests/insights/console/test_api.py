import json
from datetime import UTC, datetime

import gridfs
import pytest
from bson import Int64
from django.utils import timezone

from controlplane.accounts.models import Event
from controlplane.pool import QUERY, RequestSlots
from insights.console import collections, documents, exact, execute, session
from tests.support.console_specimens import EVERY_TYPE, ID
from tests.support.inside import sandbox_beside
from tests.support.monitoring import make_database

pytestmark = pytest.mark.real


def refusal(answer):
    return answer.status_code, answer.json()["code"]


def ids(answer):
    assert answer.status_code == 200, answer.json()
    return [document["_id"] for document in answer.json()["documents"]]


@pytest.fixture
def editor(live_database, api_as, member):
    client, url = api_as(member), f"/api/v1/databases/{live_database.pk}/document/"

    def call(method, **fields):
        fields = {"collection": "orders"} | fields
        if method in ("get", "delete"):
            return getattr(client, method)(url, query_params=fields)
        return getattr(client, method)(url, fields)

    return call


def test_collections_have_their_kinds_counts_and_sizes(
    live_database, live_data, orders, api_as, viewer, monkeypatch
):
    live_data.create_collection("Log", capped=True, size=8192)
    live_data.create_collection("paid", viewOn="orders", pipeline=[])
    live_data.create_collection("readings", timeseries={"timeField": "at"})
    live_data.readings.insert_many({"at": datetime(2024, 1, 1, 0, n, tzinfo=UTC)} for n in range(7))
    live_data["tax.files"].insert_one({})
    gridfs.GridFS(live_data).put(b"x")
    monkeypatch.setattr(collections, "PAGE_SIZE", 4)
    first = api_as(viewer).get(f"/api/v1/databases/{live_database.pk}/collections/").json()
    second = api_as(viewer).get(first["next"]).json()
    found = first["results"] + second["results"]
    assert [(row["name"], row["kind"], row["documents"]) for row in found] == [
        ("fs.chunks", "gridfs", 1),
        ("fs.files", "gridfs", 1),
        ("Log", "capped", 0),
        ("orders", "plain", 45),
        ("paid", "view", None),
        ("readings", "time_series", 7),
        ("tax.files", "plain", 1),
    ]
    assert second["next"] is None
    assert found[3]["data_bytes"] == sum(len(exact.encode(order)) for order in orders.find())
    assert (found[2]["capped_bytes"], found[3]["indexes"], found[4]["view_on"]) == (8192, 1, "orders")
    assert found[5]["storage_bytes"] > 0


def test_a_find_is_filtered_projected_sorted_and_paged(ask, orders, viewer):
    typed = {"filter": "{city: “c1”,}", "sort": "{total: -1}", "projection": "{total: 1}", "page_size": 2}
    first = ask(viewer, collection=" 'orders' ", **typed).json()
    assert first["documents"] == [{"_id": 43, "total": 430}, {"_id": 40, "total": 400}]
    assert ids(ask(offset=first["next_offset"], **typed)) == [37, 34]
    last = ask(offset=2, limit=3, skip=1, **typed)
    assert (ids(last), last.json()["next_offset"]) == ([34], None)
    assert ids(ask(offset=3, limit=3)) == []
    assert ids(ask(filter={"total": {"$numberLong": "20"}})) == [2]
    assert len(ids(ask(filter="{city: /^C/i}", page_size=45))) == 45
    assert ask(filter="db.orders.countDocuments({city: 'c1'})").json()["documents"] == [{"count": 15}]
    assert ask(filter="db.orders.find({city: 'no'}).count()").json()["documents"] == [{"count": 0}]
    assert "no-break space (U+00A0)" in ask(filter="{city: 'c1\u00a0'}").json()["warning"]
    assert ask(filter="{city:\u00a0'c1'}").json()["warning"] is None
    assert ask(collection="Orders").json()["collection_exists"] is False


def test_a_page_may_need_several_batches(ask, live_data):
    live_data.orders.insert_many({"_id": n} for n in range(300))
    assert ids(ask(page_size=250)) == ids(ask(pipeline="[]", page_size=250)) == list(range(250))


def test_a_pipeline_is_paged(ask, orders, viewer):
    pipeline = "[{$group: {_id: '$city', n: {$sum: 1}}}, {$sort: {_id: 1}}]"
    first = ask(viewer, pipeline=pipeline, page_size=2).json()
    assert (first["documents"], first["next_offset"]) == ([{"_id": "c0", "n": 15}, {"_id": "c1", "n": 15}], 2)
    assert ids(ask(viewer, pipeline=pipeline, offset=2)) == ["c2"]


def test_only_members_write_through_a_pipeline_and_explain_never_does(ask, orders, live_data, viewer):
    for pipeline in ("[{$out: 'copy'}]", "[{$merge: 'copy'}]", "[{$facet: {a: [{$out: 'copy'}]}}]"):
        assert refusal(ask(viewer, pipeline=pipeline)) == (403, "permission_denied")
    pipeline = "[{$match: {city: 'c1'}}, {$merge: {into: 'copy'}}]"
    assert ask(pipeline=pipeline, explain=True).json()["plan"]["returned"] == 15
    assert ask(pipeline=f"db.orders.explain().aggregate({pipeline})").json()["written_to"] is None
    assert refusal(ask(collection="odrers", pipeline="[{$out: 'orders'}]")) == (400, "no_such_collection")
    assert live_data.list_collection_names() == ["orders"]
    assert not Event.objects.filter(kind__startswith="console").exists()

    assert ask(pipeline=pipeline).json()["written_to"] == "copy"
    assert live_data.copy.count_documents({}) == 15
    assert ask(pipeline="[{$merge: {into: 'copy', whenMatched: 'fail'}}]").status_code == 409
    events = Event.objects.filter(kind__startswith="console").order_by("pk")
    assert [event.kind for event in events] == ["console.pipeline_written", "console.pipeline_failed"]


def test_a_write_that_was_meant_for_another_database_is_refused(ask, orders, member):
    pasted = "use staging\ndb.orders.aggregate([{$limit: 1}, {$out: 'orders'}])"
    assert refusal(ask(member, filter=pasted)) == (400, "other_database")
    assert orders.count_documents({}) == 45


def test_a_sandbox_sees_only_its_own_data(ask, orders, live_database, lone_server, other_team, outsider):
    sandbox = sandbox_beside(live_database, other_team)
    lone_server.client()[sandbox.namespace].orders.insert_one({"_id": "mine"})
    assert ids(ask(outsider, sandbox)) == ["mine"]
    into_neighbour = f"[{{$out: {{db: '{live_database.namespace}', coll: 'orders'}}}}]"
    assert refusal(ask(outsider, sandbox, pipeline=into_neighbour)) == (403, "not_allowed")
    assert orders.count_documents({}) == 45

    lone_server.client()[sandbox.namespace].command("updateRole", "customer", roles=["read"])
    sandbox.restriction, sandbox.restricted_at = "quota", timezone.now()
    sandbox.save()
    assert refusal(ask(outsider, sandbox, pipeline="[{$out: 'copy'}]")) == (403, "over_quota")


def test_bad_requests_are_4xx_with_their_cause(ask, orders):
    cases = [
        ({"filter": "{a: }"}, "syntax", "Line 1, column 5"),
        ({"filter": "{a: {$nope: 1}}"}, "refused_by_mongodb", "$nope"),
        ({"filter": "{a: /(/}"}, "refused_by_mongodb", "parenthesis"),
        ({"filter": "{a: undefined}"}, "refused_by_mongodb", "undefined"),
        ({"filter": "{a: BSONValue(8, '07')}"}, "refused_by_mongodb", "MongoDB refused"),
        ({"sort": "{a: 'up'}"}, "refused_by_mongodb", "sort"),
        ({"projection": "{a: 1, b: 0}"}, "refused_by_mongodb", "exclusion"),
        ({"pipeline": "[{$project: {a: {$divide: ['$total', 0]}}}]"}, "refused_by_mongodb", "zero"),
        ({"filter": "{$expr: {$divide: [1, '$total']}}", "explain": True}, "refused_by_mongodb", "zero"),
        ({"filter": "db.orders.find().hint('nope')"}, "refused_by_mongodb", "existing index"),
        ({"collection": "''"}, "refused_by_mongodb", "amespace"),
        ({"filter": " " * 200_001}, "too_long", "200,000"),
        ({"filter": json.loads("[" * 150 + "]" * 150)}, "syntax", "100 levels"),
        ({"page_size": 1001}, "max_value", "1000"),
        ({"fliter": "{}"}, "unknown_field", "filter"),
    ]
    answers = [ask(**body) for body, *_ in cases]
    assert [refusal(answer) for answer in answers] == [(400, code) for _, code, _ in cases]
    for answer, (*_, cause) in zip(answers, cases, strict=True):
        assert cause in answer.json()["detail"]


def test_a_large_result_is_cut_into_pages_and_one_too_large_refused(ask, live_data):
    sizes = [execute.MAX_BYTES // 3] * 3 + [execute.MAX_BYTES]
    live_data.orders.insert_many({"_id": n, "blob": "x" * size} for n, size in enumerate(sizes))
    assert (ids(first := ask()), first.json()["next_offset"]) == ([0, 1], 2)
    assert refusal(ask(offset=3)) == (400, "result_too_large")
    assert ids(ask(offset=3, projection="{blob: 0}")) == [3]


def test_a_slow_query_is_stopped_and_still_explained(ask, orders, monkeypatch):
    assert ids(ask(limit=1)) == [0]
    monkeypatch.setattr(session, "SECONDS", 1)
    assert refusal(ask(filter="{$where: 'sleep(500)'}")) == (400, "too_slow")
    plan = ask(filter="{$where: 'sleep(500)'}", explain=True).json()["plan"]
    assert (plan["verdict"]["code"], plan["verdict"]["index_on"], plan["returned"]) == (
        "too_slow",
        "orders",
        None,
    )
    assert [step["stage"] for step in plan["steps"]] == ["COLLSCAN"]


def test_one_team_cannot_take_every_thread(ask, live_database, other_team, outsider, monkeypatch):
    monkeypatch.setattr("controlplane.pool._turns", turns := RequestSlots())
    for _ in range(QUERY.per_team):
        turns.take(live_database.team_id, QUERY)
    assert refusal(ask()) == (429, "console_busy")
    assert ids(ask(outsider, sandbox_beside(live_database, other_team))) == []
    turns.release(live_database.team_id, QUERY)
    assert ids(ask()) == []


def test_an_edit_changes_nothing_but_what_was_edited(editor, ask, live_data):
    raw = live_data.get_collection("orders", exact.RAW)
    raw.insert_one(exact.sendable(EVERY_TYPE))
    opened = editor("get", id=f'ObjectId("{ID}")').json()
    edit = {
        "id": opened["id"],
        "version": opened["version"],
        "document": opened["text"].replace("z: 1,", "z: 1.0,"),
    }
    saved = editor("put", **edit)
    assert saved.status_code == 200, saved.json()
    assert raw.find_one().raw == exact.encode(EVERY_TYPE | {"z": 1.0})
    now = editor("get", id=opened["id"]).json()
    assert saved.json() == now | {"warning": "The edit changes the type of z from an int to a double."}
    assert editor("put", **edit).json() == now | {"warning": None}
    assert editor("post", collection="copies", document=opened["text"]).json()["version"] == opened["version"]
    assert live_data.get_collection("copies", exact.RAW).find_one().raw == exact.encode(EVERY_TYPE)

    shown = json.loads(ask().content)["documents"][0]
    assert (shown["_id"], shown["deprecated"][1]) == ({"$oid": str(ID)}, {"$symbol": "sym"})
    assert ask(canonical=True).json()["documents"][0]["numbers"][:2] == [
        {"$numberInt": "1"},
        {"$numberLong": "1"},
    ]
    assert editor("delete", id=opened["id"], version=saved.json()["version"]).status_code == 204
    assert raw.find_one() is None


def test_a_change_by_someone_else_is_not_overwritten(editor, orders):
    version = editor("get", id="1").json()["version"]
    orders.update_one({"_id": 1}, {"$set": {"total": 11}})
    assert refusal(editor("put", id="1", version=version, document="{total: 12}")) == (
        409,
        "document_changed",
    )
    assert refusal(editor("delete", id="1", version=version)) == (409, "document_changed")
    assert orders.find_one(1)["total"] == 11
    orders.delete_one({"_id": 1})
    assert refusal(editor("put", id="1", version=version, document="{}")) == (404, "no_such_document")


@pytest.mark.parametrize("change", [{"name": "ADA"}, {"share": 0.6}, {"n": Int64(1)}])
def test_nor_is_one_that_comes_between_the_check_and_the_write(editor, live_data, monkeypatch, change):
    live_data.create_collection("orders", collation={"locale": "en", "strength": 1})
    live_data.orders.insert_one(before := {"_id": "a", "name": "Ada", "share": 0.5, "n": 1})
    version, read = editor("get", id="'a'").json()["version"], documents._current

    def read_and_be_overtaken(*given):
        seen = read(*given)
        live_data.orders.replace_one({}, before | change)
        return seen

    monkeypatch.setattr(documents, "_current", read_and_be_overtaken)
    assert refusal(editor("put", id="'a'", version=version, document="{}")) == (409, "document_changed")
    assert live_data.orders.find_one() == before | change


def test_writes_that_cannot_work_are_refused(editor, orders, live_data):
    live_data.create_collection("paid", viewOn="orders", pipeline=[])
    live_data.create_collection("strict", validator={"$jsonSchema": {"required": ["email"]}})
    twice = exact.encode({"_id": 99, "a": 1, "b": 2}).replace(b"b\0", b"a\0")
    orders.insert_one(exact.RawBSONDocument(twice))
    one, odd = ({"id": n, "version": editor("get", id=n).json()["version"]} for n in ("1", "99"))
    assert refusal(editor("post", document="{_id: 1}")) == (409, "duplicate_key")
    assert "email" in editor("post", collection="strict", document="{}").json()["detail"]
    assert refusal(editor("post", collection="paid", document="{}")) == (400, "refused_by_mongodb")
    assert refusal(editor("post", collection="a$b", document="{}")) == (400, "invalid")
    assert refusal(editor("post", document="[{}]")) == (400, "not_a_document")
    assert refusal(editor("post", document="{t: Timestamp(0, 0)}")) == (400, "empty_timestamp")
    assert refusal(editor("put", document="{_id: 2}", **one)) == (400, "id_changed")
    assert refusal(editor("put", document=" ", **one)) == (400, "not_a_document")
    assert refusal(editor("put", document="{a: 3}", **odd)) == (400, "not_editable")
    assert refusal(editor("delete", collection="paid", id="1")) == (400, "not_editable")
    assert refusal(editor("delete", id="{$ne: null}")) == (404, "no_such_document")
    assert orders.count_documents({}) == 46
    assert not Event.objects.filter(kind__startswith="console").exists()


def test_writes_leave_events_without_the_data(editor, live_database, member):
    made = editor("post", document="{_id: 'secret', card: 'secret'}").json()
    editor("put", id=made["id"], version=made["version"], document={"card": "another secret"})
    editor("delete", id=made["id"])
    events = Event.objects.filter(database_id=live_database.pk, actor=member, team=live_database.team)
    assert list(events.order_by("pk").values_list("kind", "message", "data")) == [
        ("console.inserted", "Inserted a document into orders of shop.", {"collection": "orders"}),
        ("console.edited", "Edited a document in orders of shop.", {"collection": "orders"}),
        ("console.deleted", "Deleted a document from orders of shop.", {"collection": "orders"}),
    ]


def test_who_may_use_what(
    live_database, orders, api_as, browse_as, operator, member, viewer, outsider, ask, team
):
    users = (operator, member, viewer, outsider, None)
    one = "?collection=orders&id=1"
    routes = [
        ("get", "collections/", (200, 200, 200, 404, 401)),
        ("post", "query/", (400, 400, 400, 404, 401)),
        ("get", f"document/{one}", (200, 200, 200, 404, 401)),
        *((method, "document/", (400, 400, 403, 404, 401)) for method in ("post", "put", "delete")),
    ]
    pages = [
        *((method, "console/", (200, 200, 200, 404, 302)) for method in ("get", "post")),
        *((method, "console/insert/", (200, 200, 403, 404, 302)) for method in ("get", "post")),
        *((method, f"console/document/{one}", (200, 200, 403, 404, 302)) for method in ("get", "post")),
        ("post", "console/document/delete/", (404, 404, 403, 404, 302)),
    ]
    for client_as, prefix, cases in ((api_as, "/api/v1", routes), (browse_as, "", pages)):
        clients = [client_as(user) for user in users]
        for method, path, expected in cases:
            url = f"{prefix}/databases/{live_database.pk}/{path}"
            assert tuple(getattr(client, method)(url).status_code for client in clients) == expected, (
                method,
                path,
            )
    assert refusal(ask(database=make_database(team, "watched"))) == (409, "not_managed")
