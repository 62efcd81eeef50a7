"""mongodump and mongorestore with a customer's own connection string."""

import html
import os
import re
import subprocess
from importlib import import_module

import pytest
from django.apps import apps
from pymongo.errors import OperationFailure

from provisioning.domain.limits import Restriction
from provisioning.drivers import restrictions, roles, sandboxes
from provisioning.drivers.connections import connected
from provisioning.models import BackupPolicy
from provisioning.runtime.members import leader
from provisioning.users import sync
from tests.support import specimens
from tests.support.backups import back_up, succeeded
from tests.support.clusters import small_plan
from tests.support.database_users import Users, data_at
from tests.support.inside import sandbox_beside
from tests.support.programs import shared_tools

pytestmark = pytest.mark.real


def run(command, uri, folder):
    assert '"$MONGODB_URI"' in command, "Without a connection string, the tools would try their default port."
    env = {"PATH": f"{shared_tools()}:{os.environ['PATH']}", "MONGODB_URI": uri}
    done = subprocess.run(
        command, shell=True, env=env, cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr


def dump(uri, folder):
    run('mongodump "$MONGODB_URI" --gzip --archive=FILE', uri, folder)


def printed_on(page):
    return html.unescape(re.search(r">(mongorestore [^<]*)<", page.text)[1])


def test_a_readers_dump_loads_into_a_sandbox_by_the_command_on_the_backups_tab(
    users,
    api_as,
    browse_as,
    member,
    team,
    tmp_path,
):
    uri, target = users.add("app"), sandbox_beside(users.database, team)
    specimens.fill(uri)
    with data_at(uri) as data:
        data.command("create", "middling", viewOn="people", pipeline=[{"$match": specimens.BETWEEN}])
    dump(users.add("reports", "read"), tmp_path)

    BackupPolicy.objects.create(database=users.database)
    command = printed_on(browse_as(member).get(f"/databases/{users.database.pk}/backups/"))
    target_uri = Users(api_as(member), target).add("app")
    run(command.replace("TARGET", target.namespace), target_uri, tmp_path)
    assert specimens.describe(target_uri) == specimens.describe(uri)
    with data_at(target_uri) as data:
        assert specimens.times_defined(data, specimens.BETWEEN) == 1
    sandboxes.drop(leader(target.deployment), target.namespace)


def test_a_user_from_before_these_roles_is_given_them(users, live_data, tmp_path):
    uri = users.add("app")
    live_data.create_collection("readings", timeseries={"timeField": "at"})
    for role in (roles.dumper, roles.restorer):
        live_data.client.admin.command("dropRole", role(live_data.name).name)
    users.database.users.update(check_at=None)
    with pytest.raises(AssertionError, match="Unauthorized"):
        dump(uri, tmp_path)
    import_module("provisioning.migrations.0022_tool_roles").look_at_every_user(apps, None)
    sync.reconcile()
    dump(uri, tmp_path)


def test_buckets_are_written_by_no_reader_and_no_sandbox_over_its_quota(users, api_as, member, team):
    def may_insert(uri, namespace):
        with data_at(uri) as data, pytest.raises(OperationFailure) as raised:
            # No bucket, so those who may insert are refused for that.
            data.client[namespace]["system.buckets.readings"].insert_one({})
        return raised.value.code != 13

    sandbox = sandbox_beside(users.database, team)
    own, server = Users(api_as(member), sandbox), leader(sandbox.deployment)
    writer, reader, neighbour = own.add("app"), own.add("reports", "read"), users.add("app")
    with data_at(writer) as data:
        data.create_collection("readings", timeseries={"timeField": "at"})
    assert [may_insert(uri, sandbox.namespace) for uri in (writer, reader, neighbour)] == [True, False, False]
    for may_grow in (False, True):
        with connected(server) as client:
            restriction = Restriction.NONE if may_grow else Restriction.QUOTA
            restrictions.apply(client, sandbox.namespace, restriction, is_sandbox=True)
        assert may_insert(writer, sandbox.namespace) == may_grow
    sandboxes.drop(server, sandbox.namespace)


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["production", "cluster"])
def test_a_download_loads_by_that_command_and_can_be_dumped_again(host, stack, tmp_path, plan):
    source, target = (
        host("8.0.23", "single"),
        host("8.0.23", small_plan(stack) if plan == "cluster" else plan),
    )
    specimens.fill(source.uri)
    backup = back_up(source)["id"]
    succeeded(stack, source.api.post(f"backups/{backup}/prepare-download/"))
    (tmp_path / "FILE").write_bytes(source.api.get(f"backups/{backup}/download/").content)
    command = printed_on(stack.browser().get(f"/databases/{source.id}/backups/"))
    with data_at(target.uri) as data:
        run(command.replace("TARGET", data.name), target.uri, tmp_path)
    assert specimens.describe(target.uri) == specimens.describe(source.uri)
    dump(target.uri, tmp_path)
