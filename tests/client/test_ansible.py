"""The collection under real `ansible-playbook`, against a real Changeover."""

import hmac
import json
import re
import subprocess
import tarfile
from base64 import b64encode
from importlib import import_module

import pymongo
import pytest
from pymongo.errors import OperationFailure

from tests.support.command_line import CommandLine
from tests.support.databases import Hosted
from tests.support.playbooks import BIN, Playbooks, ansible_env, outcomes
from tests.support.scripted_api import scripted_api
from tests.support.stack import CHECKOUT
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("client")]
COLLECTION = CHECKOUT / "client/ansible_collections/changeover/mongodb"


@pytest.fixture
def ansible(ctl, tmp_path):
    return Playbooks(ctl, tmp_path)


def database(**options):
    return "database", {"name": "shop"} | options


def user(**options):
    return "database_user", {"database": "shop", "name": "reports"} | options


def channel(**options):
    return "notification_channel", options


def hosted(ctl, stack, name="shop"):
    found = ctl.json("show", name)
    return Hosted(stack, found["id"], found["deployment"])


def events(ctl):
    return [event["id"] for event in ctl.api("events/")["results"] if event["actor"]]


def can(uri, action, *arguments):
    with pymongo.MongoClient(uri, timeoutMS=30000) as client:
        try:
            getattr(client.get_default_database().orders, action)(*arguments)
        except OperationFailure:
            return False
        return True


def test_the_manuals_playbook_is_checked_applied_and_then_changes_nothing(ctl, stack, ansible):
    playbook = re.search(r"```yaml\n(.*?)```", (CHECKOUT / "docs/ansible.md").read_text(), re.DOTALL)[1]
    before = events(ctl)
    checked = ansible.play(playbook, "--check")
    assert (outcomes(checked), events(ctl), ctl.json("list")) == (["changed"] * 4, before, [])
    assert checked[0]["diff"] == {
        "before": {},
        "after": {"name": "shop", "plan": "single", "version": "7.0", "paused": False},
    }
    assert float(checked[0]["cost"][0]["monthly_change"]) > 0

    assert outcomes(ansible.play(playbook)) == ["changed"] * 5
    shop, uri = hosted(ctl, stack), (ansible.folder / "reports.uri").read_text()
    assert (shop.versions, can(uri, "find_one"), can(uri, "insert_one", {})) == (["7.0.34"], True, False)
    policy, [added] = ctl.api(f"databases/{shop.id}/backup-policy/"), ctl.api("alert-channels/")["results"]
    assert (policy["every_hours"], policy["keep_days"], policy["drill_every_days"]) == (12, 30, 7)
    assert (added["address"], added["min_severity"]) == ("ops@example.com", "critical")

    applied = events(ctl)
    assert outcomes(ansible.play(playbook)) == ["ok"] * 5
    assert outcomes(ansible.play(playbook, "--check")) == ["ok"] * 4
    assert events(ctl) == applied != before

    change = "backup_policy", {"database": "shop", "keep_days": 31}
    [checked] = ansible(change, check=True)
    assert [checked["diff"][side]["keep_days"] for side in ("before", "after")] == [30, 31]
    assert events(ctl) == applied
    assert outcomes(ansible(("backup_policy", {"database": "shpo", "keep_days": 31}))) == ["unknown_database"]


def test_a_version_is_changed_in_place_and_goes_back_only_on_request(ctl, stack, ansible):
    results = ansible(database(), database(plan="single", version="7.0"))
    assert outcomes(results) == ["plan_required", "changed"]
    shop = hosted(ctl, stack)
    checked = ansible(database(version="8.0"), database(version="8.3"), check=True)
    assert (outcomes(checked), shop.versions) == (["changed", "check_failed"], ["7.0.34"])
    assert checked[0]["diff"]["after"]["version"] == "8.0.23"

    results = ansible(
        database(version=8.0, timeout=0),
        # The change is under way, as after an interrupted run.
        database(version="8.0"),
        database(name=" shop\u200b", plan="Single", version="v8.0.23"),
        database(version="7.0"),
        database(version="latest"),
    )
    assert outcomes(results) == ["timed_out", "ok", "ok", "downgrade", "invalid_version"]
    assert shop.versions == ["8.0.23"]
    assert outcomes(ansible(database(version="7.0", allow_downgrade=True))) == ["changed"]
    assert (shop.versions, hosted(ctl, stack).id) == (["7.0.34"], shop.id)


def test_only_a_database_that_is_named_absent_in_its_own_team_is_deleted(
    ctl, stack, ansible, tmp_path_factory
):
    ansible(database(plan="single"), database(name="blog", plan="sandbox"))
    shop, absent = hosted(ctl, stack), database(state="absent", final_backup=False)
    operator = Playbooks(CommandLine.of(stack, stack.login[0]), tmp_path_factory.mktemp("operator"))
    assert outcomes(operator(absent)) == ["ok"]
    assert outcomes(ansible(absent, check=True)) == ["changed"]
    results = ansible(
        database(name="", state="absent"),
        database(name="Shop", state="absent"),
        database(name=shop.id, state="absent"),
        database(state="absent", team=""),
    )
    assert outcomes(results) == ["empty_name", "ok", "ok", "unknown_team"]
    [refused] = ansible(database(plan="sandbox"))
    assert (refused["changed"], "code" in refused) == (False, True)
    assert ([operation["kind"] for operation in shop.operations], shop.primary.role) == (
        ["create"],
        "standalone",
    )

    [server] = shop.servers
    assert outcomes(ansible(absent, absent, user(state="absent"))) == ["changed", "ok", "ok"]
    assert ([found["name"] for found in ctl.json("list")], server.process) == (["blog"], None)


def test_a_plan_is_changed_in_place(ctl, stack, ansible):
    larger = {
        "slug": "larger",
        "name": "Larger",
        "topology": "standalone",
        "memory_mb": 1536,
        "storage_gb": 50,
    }
    stack.api.post("plans/", json=larger | {"price": "500"}).raise_for_status()
    [created] = ansible(database(plan="single"))
    [checked] = ansible(database(plan="larger"), check=True)
    assert ("$500" in checked["cost"][0]["detail"], ctl.json("show", "shop")["plan"]) == (True, "single")
    assert outcomes(ansible(database(plan="larger"), database(plan="larger"))) == ["changed", "ok"]
    shop = hosted(ctl, stack)
    assert (shop.id, shop.deployment["memory_mb"]) == (created["database"]["id"], 1536)


def test_a_paused_database_stays_so_until_a_task_resumes_it(ctl, stack, ansible):
    paused = database(plan="single", version="7.0", paused=True)
    results = ansible(
        paused, paused, database(), database(version="8.0"), user(name="app", rights="read_write")
    )
    assert outcomes(results) == ["changed", "ok", "ok", "paused", "ok"]
    shop, running = hosted(ctl, stack), database(version="8.0", paused=False)
    [checked] = ansible(running, check=True)
    assert (checked["diff"]["after"]["paused"], shop.servers[0].process) == (False, None)
    assert outcomes(ansible(running, running)) == ["changed", "ok"]
    assert shop.versions == ["8.0.23"]


def test_a_user_keeps_its_password_unless_it_is_to_be_replaced(ctl, ansible):
    def uri():
        return ctl("connection", "shop", "--user", "reports").stdout.strip()

    ansible(database(plan="single"), user(rights="read", databases=["shop", "logs"]))
    first = uri()
    results = ansible(
        user(name="Reports ", rights="read", databases="logs, shop"),
        user(rights="read"),
        user(rights="read_write"),
        user(rights="read_write", databases=["no such"], replace=True),
        user(name="app", state="absent"),
    )
    assert outcomes(results) == ["ok", "ok", "replace_required", "invalid_database", "last_writer"]
    writer = user(rights="read_write", replace=True)
    checked = ansible(writer, user(state="absent"), user(name="a b", rights="read"), check=True)
    assert outcomes(checked) == ["changed", "changed", "invalid_name"]
    assert (uri(), can(first, "find_one")) == (first, True)

    replaced, again = ansible(writer, writer)
    assert (replaced["user"]["databases"], again["changed"]) == (["logs", "shop"], False)
    assert (can(first, "find_one"), can(second := uri(), "insert_one", {})) == (False, True)
    assert outcomes(ansible(user(state="absent"), user(state="absent"))) == ["changed", "ok"]
    assert not can(second, "find_one")


def test_a_username_is_not_taken_for_nobody_or_for_another_user(tmp_path):
    logins = {"ann-lee": "Ann.Lee", "bob": "bob", "bob-2": "Bob"}
    shop = {"results": [{"id": "1", "name": "shop", "team": "2"}], "next": None}
    users = {"results": [{"name": name, "username": username} for name, username in logins.items()]}
    with scripted_api(*[shop, {"teams": [{"id": "2"}]}, users] * 2) as api:
        ansible = Playbooks(CommandLine(api.origin, "ab" * 32), tmp_path)
        results = ansible(*(user(name=name, state="absent") for name in ("Ann.Lee", "Bob")))
    assert outcomes(results) == ["is_username"] * 2
    assert ("named ann-lee" in results[0]["msg"], {request.method for request in api.seen}) == (True, {"GET"})


def test_channels_are_told_apart_by_their_whole_secret_which_is_never_shown(ctl, ansible):
    ansible.secrets |= {"one": "a" * 28 + "1234", "other": "b" * 28 + "1234", "mistyped": "hunter2"}
    one, other = (channel(kind="pagerduty", routing_key=key) for key in ("{{ one }}", "{{ other }}"))
    critical, absent = (
        channel(**one[1], **more) for more in ({"min_severity": "critical"}, {"state": "absent"})
    )
    assert outcomes(ansible(one, one, other)) == ["changed", "ok", "changed"]
    before = ctl.api("alert-channels/")
    assert outcomes(ansible(critical, absent, check=True)) == ["changed"] * 2
    assert ctl.api("alert-channels/") == before
    results = ansible(
        critical,
        one,
        critical,
        absent,
        absent,
        other,
        channel(kind="pagerduty", routing_key="{{ mistyped }}", api_token="{{ token }}"),
    )
    assert outcomes(results) == ["changed", "ok", "ok", "changed", "ok", "ok", "invalid_routing_key"]
    assert [each["id"] for each in ctl.api("alert-channels/")["results"]] == [results[5]["channel"]["id"]]


def test_a_webhook_signs_with_the_playbooks_secret_and_slack_is_another_channel(stack, tmp_path):
    operator = CommandLine.of(stack, stack.login[0])
    ansible, keys = Playbooks(operator, tmp_path), {"old": b"o" * 32, "new": b"n" * 32}
    with scripted_api({}) as receiver:
        ansible.secrets |= {name: b64encode(key).decode() for name, key in keys.items()}
        ansible.secrets["path"] = "services/a-very-secret-path"
        where = {"url": f"{receiver.origin}/{{{{ path }}}}", "fleet": True}
        hook, slack = (where | {"kind": kind} for kind in ("webhook", "slack"))
        old, new = (channel(**hook, signing_secret=f"whsec_{{{{ {name} }}}}") for name in keys)
        endings = channel(**slack, operation_endings=True)
        results = ansible(channel(**hook), old, old, channel(**hook), channel(**slack), endings, endings)
        assert outcomes(results) == ["changed", "changed", "ok", "ok", "changed", "changed", "ok"]
        assert outcomes(ansible(new, old, check=True)) == ["changed", "ok"]
        assert outcomes(ansible(new, new, channel(**slack, state="absent"))) == ["changed", "ok", "changed"]
        assert "whsec_" not in json.dumps(results)

        stack.api.post(f"alert-channels/{results[0]['channel']['id']}/test/").raise_for_status()
        [sent] = until(lambda: receiver.seen)
        signed = f"{sent.headers['webhook-id']}.{sent.headers['webhook-timestamp']}.".encode() + sent.body
        assert (
            b64encode(hmac.digest(keys["new"], signed, "sha256")).decode()
            in sent.headers["webhook-signature"]
        )
        assert outcomes(ansible(channel(**hook, state="absent"))) == ["changed"]
    assert [each for each in operator.api("alert-channels/")["results"] if each["url"]] == []


def test_it_builds_for_galaxy_and_its_documentation_has_the_modules_options(tmp_path):
    def run(program, *words):
        env = ansible_env({}, tmp_path)
        done = subprocess.run(
            [BIN / program, *words], env=env, cwd=tmp_path, input=b"", capture_output=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("ansible-galaxy", "collection", "build", COLLECTION)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as built:
        assert "plugins/lookup/connection.py" in built.getnames()

    names = [path.stem for path in COLLECTION.glob("plugins/modules/*.py")]
    described = json.loads(run("ansible-doc", "--json", *(f"changeover.mongodb.{name}" for name in names)))
    plugins = "ansible_collections.changeover.mongodb.plugins"
    common = import_module(f"{plugins}.module_utils.task").COMMON_OPTIONS

    def essence(options):
        keys = ("type", "required", "default", "choices", "elements")
        return {name: [option.get(key) for key in keys] for name, option in options.items()}

    assert len(names) == 4
    for name in names:
        taken = common | import_module(f"{plugins}.modules.{name}").OPTIONS
        assert essence(described[f"changeover.mongodb.{name}"]["doc"]["options"]) == essence(taken)
