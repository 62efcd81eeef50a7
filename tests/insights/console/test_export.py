import csv
import io
import json
import socket
import subprocess
import threading
import tracemalloc

import httpx
import pytest
from django.core.wsgi import get_wsgi_application
from playwright.sync_api import expect

from controlplane import http_server, pool
from controlplane.accounts.models import Event
from controlplane.accounts.services.tokens import create_token
from insights.console import exact, export
from tests.support.accounts import PASSWORD
from tests.support.browser import log_in
from tests.support.console_specimens import EVERY_TYPE
from tests.support.inside import sandbox_beside
from tests.support.programs import shared_tools
from tests.support.waiting import until

pytestmark = pytest.mark.real


@pytest.fixture
def start(live_database, api_as, viewer):
    def post(database=live_database, query="", **body):
        url = f"/api/v1/databases/{database.pk}/export/{query}"
        return api_as(viewer).post(url, {"collection": "orders"} | body, headers={"Accept": "text/csv"})

    return post


@pytest.fixture
def many(live_data):
    """More than a batch, and more than is kept from the search for columns."""
    live_data.orders.insert_many({"_id": number, "note": "x" * 2000} for number in range(2500))
    return live_data.orders


def rows_of(text):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), strict=True))


def text_of(answer):
    assert answer.status_code == 200, answer.json()
    return answer.getvalue().decode()


def until_broken(chunks):
    received = []
    with pytest.raises(export.Incomplete):
        received.extend(chunks)
    return b"".join(received).decode()


def logged():
    events = Event.objects.filter(kind__startswith="console.").order_by("pk")
    return [(event.kind.removeprefix("console."), event.data["documents"]) for event in events]


def cursors(collection):
    idle = [{"$currentOp": {"idleCursors": True, "allUsers": True}}, {"$match": {"ns": collection.full_name}}]
    return [found["cursor"]["cursorId"] for found in collection.database.client.admin.aggregate(idle)]


def test_a_viewer_exports_a_find_or_a_pipeline_and_the_audit_log_has_no_value(start, orders, viewer):
    answer = start(filter="{city: “c1”}", sort="{total: -1}", projection="{total: 1}", skip=1, limit=2)
    assert json.loads(text_of(answer)) == [{"_id": 40, "total": 400}, {"_id": 37, "total": 370}]
    assert answer["Content-Disposition"].startswith('attachment; filename="orders-20')
    assert logged() == [("export_started", 0), ("exported", 2)]
    event = Event.objects.get(kind="console.exported")
    assert (event.actor, event.message) == (viewer, "Exported 2 documents from orders of shop as JSON.")
    assert "c1" not in str(list(Event.objects.values_list("message")))

    grouped = start(filter="db.orders.aggregate([{$group: {_id: '$city', n: {$sum: -1}}}])", format=" CSV")
    assert text_of(grouped) == '\ufeff"_id","n"\r\n"c0","-15"\r\n"c1","-15"\r\n"c2","-15"\r\n'
    nothing = [text_of(start(filter="{no: 1}", format=kind)) for kind in ("json", "jsonl", "csv")]
    assert nothing == ["[\n]\n", "", ""]


@pytest.mark.parametrize("options", [{}, {"canonical": True}, {"format": "jsonl"}])
def test_mongoimport_reads_back_the_same_bytes(start, live_data, lone_server, tmp_path, options):
    # Extended JSON has no notation for these, nor for a NaN's spare bits.
    left_out = ("not utf-8", "lookalikes", "odd numbers", "$set")
    document = {name: value for name, value in EVERY_TYPE.items() if name not in left_out}
    document |= {
        "infinite": float("-inf"),
        "whole": 1e15,
        "old": exact.decode(exact.encode(EVERY_TYPE))["dates"],
    }
    live_data.orders.insert_many([exact.sendable(document), {"_id": 2}])
    (tmp_path / "file").write_text(text_of(start(**options)))
    lone_server.add_user(name := f"importer_{live_data.name}", "root")
    (tmp_path / "login").write_text(f"uri: {lone_server.uri(name)}")
    command = [
        shared_tools() / "mongoimport",
        f"--config={tmp_path / 'login'}",
        f"--file={tmp_path / 'file'}",
    ]
    command += ["--authenticationDatabase=admin", f"--db={live_data.name}", "--collection=copy"]
    subprocess.run(command + ["--jsonArray"] * ("format" not in options), check=True, timeout=60)
    raw = live_data.with_options(exact.RAW)
    copy, original = (
        [exact.decode(bytes(one.raw)) for one in raw[c].find().sort("_id")] for c in ("copy", "orders")
    )
    assert [exact.encode(one) for one in copy] == [exact.encode(one) for one in original], copy


def test_a_field_of_the_last_document_has_its_column(start, many):
    many.insert_one({"_id": 9999, "to": {"=city": "=1+1"}})
    header, *rows = rows_of(text_of(start(format="csv")))
    assert (header, len(rows), rows[-1]) == (["_id", "note", "to.=city"], 2501, ["9999", "", "'=1+1"])
    chosen = text_of(start(format="csv", columns="to.=city, _id", for_spreadsheets=False))
    assert chosen.startswith('"to.=city","_id"\r\n"","0"')
    assert chosen.endswith('"=1+1","9999"\r\n')


def test_a_field_that_is_written_during_the_export_is_not_dropped_in_silence(start, many):
    answer = start(format="csv")
    many.update_one({"_id": 2400}, {"$set": {"new": 1}})
    text = until_broken(answer)
    assert "EXPORT FAILED after 2,400 documents" in text
    assert text.endswith("or name the columns.")
    with pytest.raises(csv.Error):
        rows_of(text)
    assert cursors(many) == []


@pytest.mark.parametrize("kind", ["json", "jsonl"])
def test_a_failure_midway_leaves_a_file_that_does_not_parse(start, many, kind):
    answer = start(format=kind, pipeline="[{$set: {n: {$divide: [1, {$subtract: ['$_id', 2400]}]}}}]")
    text = until_broken(answer)
    assert "MongoDB refused" in text.splitlines()[-1]
    with pytest.raises(json.JSONDecodeError):
        [json.loads(part) for part in ([text] if kind == "json" else filter(None, text.splitlines()))]
    assert logged()[-1] == ("export_failed", text.count('"_id"'))


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ({"collection": "order"}, 400, "no_such_collection"),
        ({"pipeline": "[{$out: 'copy'}]"}, 400, "not_exportable"),
        ({"filter": "db.orders.find().explain()"}, 400, "not_exportable"),
        ({"filter": "use other\ndb.orders.find()"}, 400, "other_database"),
        ({"filter": "{a: {$no: 1}}"}, 400, "refused_by_mongodb"),
        ({"filter": "{a: paid}"}, 400, "syntax"),
        ({"format": "xlsx"}, 400, "invalid_choice"),
        ({"columns": ["a"]}, 400, "invalid_column"),
        ({"page_size": 5}, 400, "unknown_field"),
    ],
)
def test_what_cannot_be_exported_is_refused_before_any_file(start, orders, live_data, body, status, code):
    answer = start(**body)
    assert (answer.status_code, answer.json()["code"]) == (status, code)
    assert (logged(), live_data.list_collection_names()) == ([], ["orders"])


def test_an_export_has_the_rights_of_its_database(start, orders, live_database, live_data, team):
    sandbox = sandbox_beside(live_database, team)
    live_data.client[sandbox.namespace].orders.insert_one({"_id": "own"})
    assert json.loads(text_of(start(sandbox))) == [{"_id": "own"}]
    live_data.client.billing.orders.insert_one({"_id": "further"})
    assert json.loads(text_of(start(query="?db=billing"))) == [{"_id": "further"}]


def test_each_bound_on_time_names_the_way_out(start, many, monkeypatch):
    monkeypatch.setattr(export, "SURVEY_SECONDS", 0)
    assert start(format="csv").json()["code"] == "columns_required"
    with monkeypatch.context() as patch:
        patch.setattr(export, "TOTAL_SECONDS", -1)
        assert "Export a part at a time." in until_broken(start())
    monkeypatch.setattr(export, "QUERY_SECONDS", 1.0)
    assert start(filter="{$where: 'sleep(100) || true'}").json()["code"] == "too_slow"
    until(lambda: not many.database.client.admin.command("currentOp", ns=many.full_name)["inprog"])


def test_a_slow_reader_does_not_use_up_the_querys_time(start, many, monkeypatch):
    text_of(start(limit=1))
    monkeypatch.setattr(export, "QUERY_SECONDS", 1.5)
    answer = start()
    threading.Event().wait(1.6)
    assert len(json.loads(text_of(answer))) == 2500


@pytest.mark.slow
def test_memory_does_not_grow_with_the_result(start, many):
    peaks = []
    for copies in (2, 6):
        pipeline = [{"$set": {"copy": list(range(copies))}}, {"$unwind": "$copy"}]
        tracemalloc.start()
        size = sum(map(len, start(format="csv", pipeline=pipeline)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert size > 30e6
    assert peaks[1] < min(1.3 * peaks[0], 20e6)


@pytest.fixture
def served(transactional_db, live_database, viewer):
    """`served(**body)` streams an export through the real web server."""
    listener, done = socket.create_server(("127.0.0.1", 0)), threading.Event()
    server = http_server.Server(get_wsgi_application(), listener, threads=4)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api/v1/databases/{live_database.pk}/export/"

    def serve():
        while not done.is_set():
            server.poll()

    (loop := threading.Thread(target=serve)).start()
    headers = {"Authorization": f"Bearer {create_token(viewer, 'test')}"}
    with httpx.Client(headers=headers, timeout=60, trust_env=False) as client:
        yield lambda **body: client.stream(
            "POST", url, json={"collection": "orders", "history": False} | body
        )
    done.set()
    server.pull_trigger()
    loop.join()
    server.close()


ENDLESS = [{"$set": {"copy": {"$range": [0, 1000]}}}, {"$unwind": "$copy"}]


@pytest.mark.slow
def test_a_client_that_leaves_frees_its_cursor_and_its_slot(served, many):
    with served(pipeline=ENDLESS) as first, served(pipeline=ENDLESS) as second, served() as third:
        assert [answer.status_code for answer in (first, second, third)] == [200, 200, 429]
        assert json.loads(third.read())["code"] == "too_many_exports"
        until(lambda: len(cursors(many)) == 2)
        first.close()
        until(lambda: len(pool._turns._taken) == 1)
    until(lambda: not pool._turns._taken)
    assert cursors(many) == []
    assert [kind for kind, _ in logged()] == ["export_started"] * 2 + ["export_abandoned"] * 2
    with served() as again:
        assert len(json.loads(again.read())) == 2500


@pytest.mark.slow
def test_a_killed_cursor_breaks_the_transfer_and_logs_no_data(served, many, caplog):
    received = []
    with served(pipeline=ENDLESS, format="csv", columns=["_id", "note"]) as answer:
        many.database.command("killCursors", "orders", cursors=until(lambda: cursors(many)))
        with pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
            received.extend(answer.iter_bytes())
    assert b"This file is incomplete." in b"".join(received).splitlines()[-1]
    assert (logged()[-1][0], caplog.text) == ("export_failed", "")


def test_a_link_exports_nothing_and_a_refusal_keeps_the_query(live_database, orders, browse_as, viewer):
    console, typed = f"/databases/{live_database.pk}/console/", {"collection": "orders", "filter": "{_id: 7}"}
    assert not browse_as(viewer).get(console, typed | {"export": "csv"}).streaming
    for wrong, said in (({"export": "csv", "columns": "a..b"}, "is not a field"), ({"export": "x"}, "valid")):
        page = browse_as(viewer).post(console, typed | wrong).text
        assert said in page
        assert "{_id: 7}" in page
    assert logged() == []


@pytest.mark.slow
def test_export_and_history_in_a_browser(page, live_server, live_database, orders, viewer):
    log_in(page, live_server.url, viewer.email, PASSWORD)
    page.goto(f"{live_server.url}/databases/{live_database.pk}/console/?collection=orders")
    page.get_by_label("Filter").fill("{total: {$lt: 300}}")
    page.get_by_text("Export the whole result").click()
    page.get_by_label("Columns of the CSV").fill("total, _id")
    with page.expect_download() as first:
        page.get_by_label("Columns of the CSV").press("Enter")
    assert rows_of(first.value.path().read_text())[::30] == [["total", "_id"], ["290", "29"]]
    with page.expect_download() as second:
        page.get_by_role("button", name="Download JSON", exact=True).click()
    assert len(json.loads(second.value.path().read_text())) == 30

    page.get_by_role("link", name="History").click()
    page.get_by_role("button", name="Run again").click()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("heading", name="Documents 21 to 30 from orders")).to_be_visible()
    page.get_by_role("link", name="History").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Clear history").click()
    expect(page.get_by_role("heading", name="No queries yet")).to_be_visible()
