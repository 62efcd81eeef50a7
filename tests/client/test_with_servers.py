"""`changeoverctl` as a process, against a real Changeover. The servers judge what it did."""

import json
import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pymongo
import pytest

from tests.support.command_line import CommandLine
from tests.support.databases import Hosted
from tests.support.stack import CHECKOUT
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("client")]


def create(ctl, stack, name="shop", plan="single", *options):
    operation = ctl.json("create", name, "--plan", plan, "--version", "7.0", *options)
    return Hosted(stack, operation["database"], operation["deployment"])


def connect(ctl, name):
    return pymongo.MongoClient(ctl("connection", name).stdout.strip(), timeoutMS=30000)


def ids(client, collection="orders"):
    return client.get_default_database()[collection].distinct("_id")


def test_backups_and_each_kind_of_restore(ctl, stack):
    shop = create(ctl, stack)
    with connect(ctl, "shop") as client:
        client.get_default_database().orders.insert_one({"_id": 1})
        backup = ctl("backup", "shop").stdout.split()[-1]
        assert backup in ctl("backups", "shop").stdout
        client.get_default_database().orders.insert_one({"_id": 2})
        ctl("restore", "shop", "--backup", "latest", "--collections", "orders", "--suffix", "_old")
        assert (ids(client), ids(client, "orders_old")) == ([1, 2], [1])
        ctl("restore", "shop", "--backup", backup, "--in-place", "--yes")
    with connect(ctl, "shop") as client:
        assert ids(client) == [1]
        client.get_default_database().orders.insert_one({"_id": 3})

    ctl("delete", "shop", "--yes", "--no-backup")
    ctl("show", "shop", exits=4)
    again = ["restore", shop.id, "--backup", backup, "--name", "shop again"]
    assert ("$" in ctl(*again, "--dry-run").stdout, ctl.json("list")) == (True, [])
    ctl(*again)
    with connect(ctl, "shop again") as client:
        assert ids(client) == [1]


def test_a_database_is_paused_and_resumed_and_another_deletes_itself(ctl, stack):
    create(ctl, stack, "ci", "single", "--expires-in", "1")
    [server] = create(ctl, stack).servers
    with connect(ctl, "shop") as client:
        client.get_default_database().orders.insert_one({"_id": 1})
        assert ("$" in ctl("pause", "shop", "--dry-run").stdout, server.role) == (True, "standalone")
        ctl("pause", "shop", "--no-backup")
        assert (server.process, ctl.json("show", "shop")["state"], ctl.json("backups", "shop")) == (
            None,
            "paused",
            [],
        )
        ctl("resume", "shop")
        assert ids(client) == [1]
    until(lambda: [found["name"] for found in ctl.json("list")] == ["shop"], timeout=240, interval=2)


def test_a_migration_is_checked_followed_and_cut_over_with_the_string_in_no_argument(ctl, stack, tmp_path):
    # Only an operator may name a source on loopback.
    operator, source = CommandLine.of(stack, stack.login[0]), create(ctl, stack, "old", "production")
    team = ctl.json("whoami")["teams"][0]["id"]
    migrate = ["migrate", "new", "--plan", "single", "--version", "8.0", "--team", team]
    (tmp_path / "uri").write_text(f"{source.uri}\r\n", "utf-16")
    with connect(ctl, "old") as client:
        orders = client.get_default_database().orders
        orders.insert_one({"_id": 1})
        checked = operator(*migrate, "--source-file", tmp_path / "uri", "--dry-run")
        assert re.search(r"Checks for old:.*passed.*\$", checked.stdout, re.DOTALL)
        refused = operator(
            *migrate, "--source-file", "-", "--databases", "nothing", typed=source.uri, exits=3
        )
        assert len(ctl.json("list")) == 1

        ctl("migrate", "given up", "--plan", "single", "--source", "old", exits=7)
        ctl("operations", "cancel", "given up")
        until(lambda: len(ctl.json("list")) == 1, interval=1)

        operator.env["CHANGEOVER_SOURCE_URI"] = source.uri
        following = operator(*migrate, exits=7)
        orders.insert_one({"_id": 2})
    ctl(*re.search(r"changeoverctl (cut-over .*)", following.stderr)[1].split(), "--yes")
    with connect(ctl, "new") as client:
        client.get_default_database().orders.insert_one({"_id": 3})
        assert ids(client) == [1, 2, 3]
    password = urlsplit(source.uri).password
    assert [done for done in (checked, refused, following) if password in done.stdout + done.stderr] == []


def test_a_version_is_changed_by_copy_under_the_same_string(ctl, stack):
    shop = create(ctl, stack, "shop", "production")
    change = ["change-version", "shop", "8.3", "--method", "copy"]
    with connect(ctl, "shop") as client:
        client.get_default_database().orders.insert_one({"_id": 1})
        assert ctl.json(*change, "--dry-run")["method"] == "copy"
        ctl(*change)
        assert ids(client) == [1]
    assert shop.versions == ["8.3.7"] * 3


def test_checks_stop_a_change_and_a_person_cancels_or_approves_one_that_waits(ctl, stack):
    shop = create(ctl, stack)
    plan = ctl("change-version", "shop", "8.0", "--dry-run").stdout
    assert re.search(r"passed .*Steps, about", plan, re.DOTALL)
    assert "add --accept-irreversible" in ctl("change-version", "shop", "8.3", exits=3).stderr
    assert [operation["kind"] for operation in shop.operations] == ["create"]

    with connect(ctl, "shop") as client:
        orders = client.get_default_database().orders
        orders.insert_many({"_id": number} for number in range(10))
        cursor = orders.find(batch_size=2)
        next(cursor)
        ctl("change-version", "shop", "8.0", exits=7)
        ctl("operations", "cancel", "shop")
        assert shop.versions == ["7.0.34"]
        advice = ctl("change-version", "shop", "8.0", exits=7).stderr
        ctl(*re.search(r"To approve: changeoverctl (.*)", advice)[1].split())
    assert shop.versions == ["8.0.23"]
    ctl("finalize-version", "shop", "--yes", "--no-backup")
    assert shop.primary.fcv == "8.0"


def test_a_wait_rides_out_a_restart_of_the_server(ctl, stack):
    with ctl.start("create", "shop", "--plan", "production", "--json") as process:
        assert process.stderr.readline().startswith("Create shop")
        stack.stop()
        assert process.poll() is None
        stack.start()
        out, err = process.communicate(timeout=300)
    assert (process.returncode, json.loads(out)["state"]) == (0, "succeeded"), err
    assert len(ctl.json("operations")) == 1
    with connect(ctl, "shop") as client:
        assert len(client.admin.command("hello")["hosts"]) == 3


def test_a_request_whose_server_is_killed_under_it_starts_its_work_once(ctl, stack):
    web = stack.part("web")
    web.send(signal.SIGSTOP)
    with ctl.start("create", "shop", "--plan", "single") as process:
        until(lambda: any(c.status == "ESTABLISHED" for c in psutil.Process(process.pid).net_connections()))
        stack.kill_worker("web")
        _, err = process.communicate(timeout=300)
    assert (process.returncode, "Trying again" in err, len(ctl.json("operations"))) == (0, True, 1), err


def test_an_operator_runs_a_campaign_and_the_manuals_python_works(ctl, stack):
    shop = create(ctl, stack)
    operator = CommandLine.of(stack, stack.login[0])
    done = operator(
        "campaigns", "start", "8.0", "--from-versions", "7.0", "--emergency", "--canary-seconds", "0"
    )
    assert ("succeeded (1 succeeded)" in done.stdout, shop.versions) == (True, ["8.0.23"])
    [campaign] = operator.json("campaigns")
    assert re.search(
        r"^shop .* 7\.0\.34 +succeeded", operator("campaigns", "show", campaign["id"]).stdout, re.M
    )

    example = re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/command-line.md").read_text(), re.DOTALL)[1]
    printed = subprocess.check_output([sys.executable, "-c", example], env=ctl.env, text=True, timeout=300)
    assert (printed.split()[0], len(ctl.json("backups", "shop"))) == ("succeeded", 1)
