"""Copy in, from the request to the new database."""

import json
import signal
import uuid
from urllib.parse import quote

import pytest
from django.urls import reverse

from controlplane.home import Home
from provisioning.drivers.jobs import Job
from provisioning.models import Database, Operation
from tests.fixtures.stack import BRISK
from tests.support import specimens
from tests.support.databases import Hosted
from tests.support.namespaces import Namespace
from tests.support.plain_set import PASSWORD, PlainSet
from tests.support.programs import shared_mongod
from tests.support.rows.databases import make_host
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("copy_in")]

ESCAPED = quote(PASSWORD, safe="")
ROUTE = "/api/v1/databases/copy-in/"


@pytest.fixture(scope="module")
def source():
    with PlainSet(shared_mongod("8.0.23"), None, auth=True) as servers:
        namespace = Namespace(servers, "Their-Shop")
        specimens.fill(namespace.uri)
        namespace.database.command("createUser", "reader", pwd=PASSWORD, roles=["read"])
        yield namespace


@pytest.fixture
def body(source, settings, team):
    settings.COPY_ALLOWED_NETWORKS = ["127.0.0.1/32"]
    make_host()
    return {"name": "shop", "plan": "single", "uri": f' MONGO_URL="{source.uri}"\n', "team": str(team.pk)}


def tells_password(text):
    return PASSWORD in text or ESCAPED in text


def test_a_member_starts_one_copy_and_the_string_stays_secret(api_as, body, member, viewer, outsider):
    def post(user):
        return api_as(user).post(ROUTE, body, format="json", headers={"Idempotency-Key": "once"})

    assert [post(user).status_code for user in (None, outsider, viewer)] == [401, 404, 403]
    first, second = post(member), post(member)
    assert (first.status_code, second.json()["id"]) == (202, first.json()["id"])
    assert Operation.objects.get().database.namespace == "Their-Shop"
    assert not tells_password(first.text)


@pytest.mark.slow
def test_a_name_that_would_need_escaping_gets_a_plain_namespace(api_as, body, member, source):
    theirs = Namespace(source.servers, "caf\xe9#1")
    theirs.database.people.insert_one({})
    uri = theirs.uri.replace(theirs.name, quote(theirs.name))
    assert api_as(member).post(ROUTE, body | {"uri": uri}, format="json").status_code == 202
    assert Database.objects.get().namespace == "cafe_1"


def test_a_copy_can_require_tls_from_its_start(api_as, body, member):
    assert api_as(member).post(ROUTE, body | {"tls": "required"}, format="json").status_code == 202
    assert Database.objects.get().deployment.tls == "required"


def test_a_refused_request_leaves_no_database(api_as, body, member, operator, settings):
    settings.COPY_ALLOWED_NETWORKS, settings.MIN_FREE_DISK_MB = [], 10**12
    codes = [api_as(user).post(ROUTE, body, format="json").json()["code"] for user in (member, operator)]
    assert codes == ["address_not_allowed", "source_too_large"]
    assert not Database.objects.exists()


def test_the_page_copies_in_and_never_shows_the_string_again(browse_as, body, member, viewer):
    browser, page = browse_as(member), reverse("provisioning:copy_in")
    assert page in browser.get("/").text
    assert browse_as(viewer).post(page, body).status_code == 403
    refused = browser.post(page, body | {"uri": body["uri"].replace("Their-Shop", "")})
    assert "names no database" in refused.text
    assert not tells_password(refused.text)
    assert browser.post(page, body).url == reverse(
        "provisioning:operation", args=[Operation.objects.get().pk]
    )


def start(stack, source, api=None, **fields):
    body = {"name": f"test-{uuid.uuid4().hex[:8]}", "plan": "single", "uri": source.uri} | fields
    response = (api or stack.api).post("databases/copy-in/", json=body)
    assert response.status_code == 202, response.text
    operation = response.json()
    return Hosted(stack, operation["database"], operation["deployment"]), operation


def files_with_password(stack):
    files = [stack.home / "up.log", *Home(stack.home).jobs.glob("work-*/*")]
    return [path for path in files if tells_password(path.read_text())]


def test_a_copy_in_ends_with_a_whole_database(stack, source):
    hosted, operation = start(stack, source, version="7.0.34", uri=source.uri.replace("app:", "reader:"))
    with hosted:
        ended = stack.wait(operation)
        assert ended["state"] == "succeeded", ended["reason"]
        assert ended["reason"].endswith("351 documents.")
        assert ended["steps"][-1]["detail"] == ended["reason"]
        assert specimens.describe(hosted.uri) == specimens.describe(source.uri)
        assert not tells_password(json.dumps(ended) + stack.api.get("events/").text)
        assert files_with_password(stack) == []


@pytest.mark.slow
def test_a_customers_copy_survives_a_killed_job_and_a_killed_worker(source):
    with Stack(env=BRISK | {"CHANGEOVER_COPY_ALLOWED_NETWORKS": "10.1.0.0/16, 127.0.0.1"}) as stack:
        hosted, operation = start(stack, source, stack.api_as("customer@example.com"), plan="production")
        job = Job(Home(stack.home).jobs / f"work-{operation['id']}")
        with hosted:
            # Any report, since a copy this small can be over between two of them.
            until(lambda: job.progress.get("doing"), 300, 0.01)
            (killed := job.process).send(signal.SIGKILL)
            until(lambda: job.process not in (None, killed), 300, 0.01)
            stack.kill_worker()
            ended = stack.wait(operation, 400)
            assert ended["state"] == "succeeded", ended["reason"]
            assert [step["state"] for step in ended["steps"] if step["name"] == "copy"] == ["failed", "done"]
            assert specimens.describe(hosted.uri) == specimens.describe(source.uri)
            for server in hosted.servers:
                assert server.ask({"getParameter": 1, "ttlMonitorEnabled": 1})["ttlMonitorEnabled"]


@pytest.mark.slow
def test_a_copy_that_cannot_work_fails_with_the_cause_and_serves_nothing(stack, source):
    newer = Namespace(source.servers)
    newer.database.people.create_index([("email", 1), ("extra.$**", 1)])
    hosted, operation = start(stack, newer, version="6.0.16")
    with hosted:
        ended = stack.wait(operation)
        assert ended["state"] == "failed"
        assert "6.0.16 rejects the indexes of people" in ended["reason"]
        assert stack.api.get(f"databases/{hosted.id}/connection/").status_code == 409
        until(lambda: not (Home(stack.home).jobs / f"work-{operation['id']}").exists())
