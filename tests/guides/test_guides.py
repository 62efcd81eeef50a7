"""Each guide's commands, word for word, judged by the servers. tests/test_deploy.py follows server.md."""

import json
import re
import signal
import time
from datetime import UTC, datetime

import pymongo
import pytest
from pymongo.errors import OperationFailure

from tests.support.backups import back_up, backups_of, data_of, window_of
from tests.support.databases import Hosted
from tests.support.guides import PATH, code_in, following
from tests.support.pagerduty import KEY
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.recovery import await_archive, ids_at, keep, lose_home, stack_on
from tests.support.servers import s3_server
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("guides")]


def shop_of(stack, email, version="7.0.34", plan="production"):
    return Hosted.create(stack, version, plan, stack.api_as(email), name="shop")


def subjects_for(live, address):
    return [mail["Subject"] for mail in live.mailbox.messages if mail["To"] == address]


def test_upgrade(live, email, customers_shell, tmp_path):
    with shop_of(live.stack, email) as shop, following("upgrade", customers_shell, tmp_path) as blocks:
        preview, upgrade, go_back, finalize = blocks
        assert "passed" in preview()
        assert shop.versions == ["7.0.34"] * 3
        with Writer(shop.uri) as writer:
            upgrade()
        assert (writer.errors, writer.lost) == ([], [])
        assert (shop.versions, shop.primary.fcv) == (["8.0.23"] * 3, "7.0")
        go_back()
        assert shop.versions == ["7.0.34"] * 3
        upgrade()
        finalize(typed="shop")
        assert (shop.versions, shop.primary.fcv) == (["8.0.23"] * 3, "8.0")
        assert backups_of(shop)


def test_move_in(live, email, customers_shell, tmp_path):
    with (
        PlainSet(shared_mongod("7.0.34"), [{}], auth=True) as source,
        following("move-in", customers_shell, tmp_path) as (check, copy, connection, cut_over),
    ):
        source.add_user("reader", "readAnyDatabase")
        (tmp_path / "source.uri").write_text(f"{source.uri('reader')}\n")
        old = source.client().store.orders
        old.insert_many({"_id": number, "total": number} for number in range(100))
        old.create_index("total")
        api = live.stack.api_as(email)
        assert "store (1 collection" in check()
        assert api.get("databases/").json()["results"] == []

        copy(exits=7)
        [made] = api.get("databases/").json()["results"]
        with (
            Hosted(live.stack, made["id"], made["deployment"], api),
            pymongo.MongoClient(connection().strip(), timeoutMS=60_000) as client,
        ):
            new = client.store.orders
            assert new.count_documents({}) == 100
            with pytest.raises(OperationFailure, match="not authorized"):
                new.insert_one({})
            old.insert_one({"_id": "late"})
            cut_over(typed="shop")
            assert list(new.find().sort("_id")) == list(old.find().sort("_id"))
            assert new.index_information().keys() == {"_id_", "total_1"}
            assert new.insert_one({}).acknowledged


def test_dropped_collection(live, email, customers_shell, tmp_path):
    with (
        shop_of(live.stack, email) as shop,
        data_of(shop) as data,
        following("dropped-collection", customers_shell, tmp_path) as (restore, restore_with_suffix),
    ):
        data.orders.create_index("total")
        data.orders.insert_one({"_id": 1})
        back_up(shop)
        data.orders.insert_one({"_id": 2})
        until(lambda: window_of(shop)["restorable"], interval=1)
        time.sleep(1.1)
        when = {"2027-01-02 14:05:00": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"}
        time.sleep(1.1)
        data.orders.drop()
        logs = shop.api.get(f"databases/{shop.id}/logs/", params={"search": "dropCollection"})
        assert f"{data.name}.orders" in logs.raise_for_status().text

        restore(when)
        assert data.orders.distinct("_id") == [1, 2]
        assert "total_1" in data.orders.index_information()

        data.orders.drop()
        data.orders.insert_many([{"_id": 2, "is_newer": True}, {"_id": 3}])
        restore(when, exits=3)
        restore_with_suffix(when)
        [merge] = code_in("dropped-collection", "js")
        collection, pipeline = re.fullmatch(r"db\.(\w+)\.aggregate\((.*)\)\n", merge).groups()
        data[collection].aggregate(json.loads(pipeline))
        assert list(data.orders.find().sort("_id")) == [{"_id": 1}, {"_id": 2, "is_newer": True}, {"_id": 3}]


def test_patch_a_fleet(live, email, operators_shell, tmp_path):
    # Only of 6.0 does Changeover ship two patches.
    patch = {"8.0.23 --from-versions 8.0": "6.0.16 --from-versions 6.0"}
    with (
        shop_of(live.stack, email, "6.0.12", "single") as shop,
        shop_of(live.stack, other := f"other-{email}", "6.0.12", "single") as others_shop,
        Hosted.create(live.stack, "7.0.34", "single") as newer,
        following("patch-a-fleet", operators_shell, tmp_path) as (versions, preview, start, check),
    ):
        assert "6.0.16" in versions()
        assert len(re.findall(r"(?m)^shop .* 6\.0\.12", preview(patch))) == 2
        assert shop.versions + others_shop.versions == ["6.0.12"] * 2
        start(patch)
        assert shop.versions + others_shop.versions + newer.versions == ["6.0.16", "6.0.16", "7.0.34"]
        assert "2 succeeded" in check()
        for address in (email, other):
            until(lambda to=address: len(subjects_for(live, to)) == 2)
            first = next(mail for mail in live.mailbox.messages if mail["To"] == address)
            assert "A security fix." in first.get_body(["plain"]).get_content()


def test_get_paged(live, email, operators_shell, tmp_path):
    (tmp_path / "pagerduty.key").write_text(f"{KEY}\n")
    with (
        shop_of(live.stack, email, plan="single") as shop,
        following("get-paged", operators_shell, tmp_path) as (add_email, add_pagerduty, alerts, acknowledge),
    ):
        add_email()
        assert any("test" in subject.lower() for subject in subjects_for(live, "oncall@example.com"))
        assert KEY not in add_pagerduty()
        until(lambda: "resolve" in live.pagerduty.actions)

        member = shop.primary.process
        member.send(signal.SIGSTOP)
        try:
            [page] = until(lambda: live.pagerduty.triggers("member_down"), timeout=120)
            until(lambda: any("Member down" in each for each in subjects_for(live, "oncall@example.com")))
            incident = KEY, page["dedup_key"]
            acknowledge({"ALERT_ID": re.search(r"(?m)^(\S+) .*Member down", alerts())[1]})
            until(lambda: live.pagerduty.incidents[incident] == "acknowledged")
        finally:
            member.send(signal.SIGCONT)
        until(lambda: incident not in live.pagerduty.incidents, timeout=180, interval=1)

        # A test that fails has to say so, or its reader would trust a channel that reaches nobody.
        live.mailbox.stop()
        try:
            assert "failed" in add_email(exits=1)
        finally:
            live.mailbox.start()


def test_lost_machine(email, tmp_path):
    with (
        s3_server() as s3,
        stack_on("sqlite", **s3.env, PATH=PATH) as stack,
        following("lost-machine", stack.env, tmp_path) as (save_key, recover, readmit),
    ):
        shop = shop_of(stack, email)
        save_key()
        key = tmp_path / "backup.key"
        assert key.stat().st_mode & 0o777 == 0o600
        keep(uri := shop.uri, "in the backup")
        back_up(shop)
        keep(uri, "only in the oplog")
        written = datetime.now(UTC)
        until(
            lambda: any(datetime.fromisoformat(p["end"]) > written for p in window_of(shop)["restorable"]),
            interval=1,
        )
        await_archive(stack)
        lose_home(stack)

        stack.launch(recover.command({"backup.key": key, "8000": stack.port}), "\nRecovered ", 600)
        print(stack.log)
        assert "Recovered 1 deployment." in stack.log
        assert ids_at(uri) == {"in the backup", "only in the oplog"}
        keep(uri, "on the new machine")
        stack.browser()  # With the password that it printed.

        route = f"databases/{shop.id}/"
        assert shop.api.get(route).status_code == 401
        shop.api.headers["Authorization"] = f"Bearer {stack.manage('token', email)}"
        assert shop.api.get(route).status_code == 404
        readmit()
        assert shop.uri == uri
