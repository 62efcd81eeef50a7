import logging
import socket
from urllib.parse import quote

import dns.resolver
import pytest
from django.db import connection

from controlplane.accounts.models import Event
from insights.models import Series, Watch
from provisioning.models import Database, Deployment
from tests.support.plain_set import PASSWORD, PlainSet
from tests.support.processes import free_port
from tests.support.programs import shared_mongod
from tests.support.watched_network import local_resolver, write_certificate

pytestmark = pytest.mark.real

ESCAPED = quote(PASSWORD, safe="")


def holds_password(text):
    return any(form in text for form in (PASSWORD, ESCAPED, "w/rd", "outdated"))


@pytest.fixture
def post(api_as, operator, caplog):
    """Also checks that no password comes back, or is logged."""
    client = api_as(operator)
    caplog.set_level(logging.INFO)

    def send(uri, name="legacy"):
        answer = client.post("/api/v1/deployments/watch/", {"name": name, "uri": uri})
        assert not holds_password(answer.text + caplog.text)
        return answer

    return send


@pytest.fixture(scope="module")
def open_standalone():
    with PlainSet(shared_mongod("8.0.23"), None) as servers:
        yield servers


@pytest.fixture
def zone(monkeypatch):
    """Records for a DNS server on loopback. Every host name leads to loopback too."""
    records, look_up = {}, socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **named: look_up("127.0.0.1", *rest, **named))
    with local_resolver(records) as resolver:
        monkeypatch.setattr(dns.resolver, "default_resolver", resolver)
        yield records


@pytest.mark.parametrize("seed", [0, 1, 2], ids=["primary", "hidden", "arbiter"])
def test_any_one_member_leads_to_the_whole_set(guarded_set, post, seed):
    answer = post(f' "mongodb://monitor:{ESCAPED}@{guarded_set.members[seed].address}/?w=majority"\n')
    watched = answer.json()
    assert answer.status_code == 201
    assert [member["address"] for member in watched["members"]] == [m.address for m in guarded_set.members]
    assert (watched["managed"], watched["version"], watched["fcv"]) == (False, "8.0.23", "8.0")
    assert str(Database.objects.get(pk=watched["database"]).deployment_id) == watched["id"]


def test_the_password_is_stored_encrypted_and_told_nowhere(guarded_set, post):
    post(guarded_set.uri())
    with connection.cursor() as cursor:
        cursor.execute("SELECT login FROM insights_watch")
        assert not holds_password(f"{cursor.fetchall()} {list(Event.objects.values())}")
    assert dict(Watch.unpack(Watch.objects.get().login))["password"] == PASSWORD


@pytest.mark.parametrize("character", ["%09", "%0A", "%EE%80%80", "%D7%90"])
def test_a_password_that_scram_does_not_allow_is_refused_and_not_quoted(guarded_set, post, character):
    answer = post(f"mongodb://monitor:outdated{character}x@{guarded_set.members[0].address}/")
    assert (answer.status_code, answer.json()["code"]) == (400, "invalid_password")


def test_a_host_that_is_down_does_not_matter_while_another_answers(guarded_set, post):
    assert post(guarded_set.uri().replace("@", f"@127.0.0.1:{free_port()},")).status_code == 201


def test_what_cannot_be_watched_is_refused_with_its_cause(guarded_set, open_standalone, post):
    guarded_set.add_user("powerless")
    good, first = guarded_set.uri(), guarded_set.members[0].address
    cases = [
        (good.replace(ESCAPED, PASSWORD), "unescaped_password", "%40"),
        (guarded_set.uri(password="outdated"), "login_refused", "database admin"),
        (good.replace("/?", "/shop?"), "login_refused", "database shop"),
        (guarded_set.uri("powerless"), "not_permitted", "clusterMonitor"),
        (f"mongodb://{first}", "not_permitted", "clusterMonitor"),
        (good.replace("=plain", "=other"), "wrong_replica_set", "replica set plain"),
        (good.replace("@", f"@{open_standalone.members[0].address},"), "several_deployments", "not one"),
        (f"mongodb://monitor:{ESCAPED}@127.0.0.1:{free_port()}", "no_answer", "host and port"),
        (f"{good}&tlsCAFile=/no/such/file", "invalid_uri", "cannot read"),
    ]
    for uri, code, hint in cases:
        answer = post(uri)
        assert (answer.status_code, answer.json()["code"]) == (400, code)
        assert hint in answer.json()["detail"]
    assert not Deployment.objects.exists()


def test_a_name_that_is_taken_leaves_nothing_behind(open_standalone, post):
    assert post(open_standalone.uri()).json()["topology"] == "standalone"
    assert post(open_standalone.uri(), " legacy ").json()["code"] == "name_taken"
    assert Deployment.objects.count() == 1


def test_srv_takes_hosts_and_options_from_dns(guarded_set, zone, post):
    ports = [member.port for member in guarded_set.members]
    zone["_mongodb._tcp.set.example.test.", "SRV"] = [f"0 0 {port} db.example.test." for port in ports]
    zone["set.example.test.", "TXT"] = ['"authSource=admin&replicaSet=plain"']
    answer = post(f"mongodb+srv://monitor:{ESCAPED}@set.example.test/shop?tls=false")
    assert (answer.status_code, len(answer.json()["members"])) == (201, 3)


@pytest.mark.parametrize("records", [[], ["0 0 1 db.elsewhere.test."]], ids=["none", "another domain"])
def test_srv_without_usable_records(zone, post, records):
    zone["_mongodb._tcp.set.example.test.", "SRV"] = records
    assert post(f"mongodb+srv://monitor:{ESCAPED}@set.example.test").json()["code"] == "srv_lookup_failed"


def test_srv_means_tls_and_the_certificate_is_checked(zone, post, monitor, tmp_path):
    pem = write_certificate(tmp_path / "server.pem", "db.example.test")
    options = ["--tlsMode", "requireTLS", "--tlsCertificateKeyFile", pem, "--tlsCAFile", pem]
    options.append("--tlsAllowConnectionsWithoutCertificates")
    with PlainSet(shared_mongod("8.0.23"), None, options=options) as servers:
        zone["_mongodb._tcp.one.example.test.", "SRV"] = [f"0 0 {servers.members[0].port} db.example.test."]
        assert "certificates" in post("mongodb+srv://one.example.test").json()["detail"]
        assert post(f"mongodb+srv://one.example.test/?tlsCAFile={pem}").status_code == 201
        monitor.until(Database.objects.get(), lambda reading: reading.members[0].connections)


def test_the_page_watches_and_never_shows_the_string_again(guarded_set, operator, team, browse_as):
    browser, form = browse_as(operator), {"name": "legacy", "team": team.pk}
    refused = browser.post("/databases/watch/", form | {"uri": guarded_set.uri().replace(ESCAPED, PASSWORD)})
    assert ("unescaped character" in refused.text, holds_password(refused.text)) == (True, False)
    accepted = browser.post("/databases/watch/", form | {"uri": guarded_set.uri()})
    assert accepted.url == f"/databases/{Database.objects.get(team=team).pk}/charts/"


def test_a_new_string_ends_blindness_and_keeps_the_history(
    guarded_set, open_standalone, watch, monitor, operator, api_as, browse_as
):
    database = watch(guarded_set.uri())
    Watch.objects.update(login=Watch.pack((("username", "monitor"), ("password", "outdated"))))
    monitor.until(database, lambda reading: reading.members[0].trouble == "login_refused")
    history = set(Series.objects.values_list("id", flat=True))

    route = f"/api/v1/deployments/{database.deployment_id}/watch/"
    assert api_as(operator).put(route, {"uri": open_standalone.uri()}).json()["code"] == "wrong_replica_set"
    assert api_as(operator).put(route, {"uri": guarded_set.uri("root")}).status_code == 200
    replaced = browse_as(operator).post(f"/databases/{database.pk}/watch/", {"uri": guarded_set.uri()})
    assert replaced.status_code == 302
    monitor.until(database, lambda reading: not any(member.trouble for member in reading.members))
    assert set(database.deployment.members.values_list("id", flat=True)) == history
