"""Every address that is given to `reach` is one of the test's own sockets."""

import socket
from urllib.parse import quote

import dns.resolver
import pytest

from controlplane.refusals import Refusal
from provisioning.drivers.sources import checked_addresses, reach
from provisioning.follower.endings import copy
from provisioning.follower.link import Route
from tests.support.namespaces import Namespace
from tests.support.plain_set import PASSWORD, PlainSet, eventually
from tests.support.programs import quietly, shared_mongod
from tests.support.watched_network import local_resolver, write_certificate

pytestmark = pytest.mark.xdist_group("sources")

LOOPBACK = ["127.0.0.1/32"]
ESCAPED = quote(PASSWORD, safe="")


def refusal_of(uri, allowed=LOOPBACK):
    with pytest.raises(Refusal) as raised:
        reach(uri, allowed, by_operator=False)
    assert ESCAPED not in str(raised.value)
    assert PASSWORD not in str(raised.value)
    return raised.value


@pytest.fixture
def names(monkeypatch):
    """{name: [address, ...]} stands in for the system's resolver, which is then asked for no name."""
    known, look_up = {}, socket.getaddrinfo

    def answer(name, port, *_, **__):
        numeric = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        return [entry for number in known.get(name, [name]) for entry in look_up(number, port, **numeric)]

    monkeypatch.setattr(socket, "getaddrinfo", answer)
    return known


@pytest.fixture
def untouched():
    """A port that nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener.getsockname()[1]
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
def source(standalone):
    namespace = Namespace(standalone("8.0.23"))
    namespace.database.people.insert_one({})
    return namespace


@pytest.mark.parametrize("host", ["2130706433", "0x7f.1", "0", "[::ffff:7f00:1]", "inner.test", "mixed.test"])
def test_a_host_is_judged_by_all_that_it_resolves_to(names, host):
    names |= {"inner.test": ["10.0.0.1"], "mixed.test": ["11.0.0.1", "fd00::1"]}
    with pytest.raises(Refusal, match="is not a public address") as raised:
        checked_addresses(["11.0.0.1:1", f"{host}:1"], [])
    assert "10.0.0.1" not in str(raised.value)


def test_a_name_becomes_the_addresses_that_were_checked(names):
    names["db.test"] = ["2600::1", "11.0.0.1", "11.0.0.2"]
    assert checked_addresses(["db.test:5", "gone.test:5"], []) == {
        "db.test:5": ["11.0.0.1:5", "[2600::1]:5"],
        "gone.test:5": [],
    }


def test_srv_results_pass_the_guard_before_any_connection(names, untouched, monkeypatch):
    names["db.example.test"] = ["127.0.0.1"]
    records = {("_mongodb._tcp.one.example.test.", "SRV"): [f"0 0 {untouched} db.example.test."]}
    with local_resolver(records) as resolver:
        monkeypatch.setattr(dns.resolver, "default_resolver", resolver)
        assert refusal_of("mongodb+srv://one.example.test/shop", []).code == "address_not_allowed"


@pytest.mark.parametrize(
    ("tail", "code"),
    [
        ("", "no_database"),
        ("/?authSource=admin", "no_database"),
        ("/admin", "reserved_database"),
        ("/Local", "reserved_database"),
        ("/my%20shop", "invalid_database"),
        ("/shop?tlsCAFile=ca.pem", "host_files"),
        ("/shop?TLSCERTIFICATEKEYFILE=key.pem", "host_files"),
        ("/shop?tlsCRLFile=crl.pem", "host_files"),
        ("/shop?authMechanism=MONGODB-X509", "host_files"),
        ("/shop?authMechanism=MONGODB-AWS", "invalid_uri"),
    ],
)
def test_a_string_that_cannot_work_is_refused_before_any_connection(untouched, tail, code):
    assert refusal_of(f"mongodb://app:{ESCAPED}@127.0.0.1:{untouched}{tail}").code == code


@pytest.mark.real
def test_a_second_answer_from_dns_is_never_asked_for(source, names):
    names["db.test"] = ["127.0.0.1"]
    found = reach(source.uri.replace("127.0.0.1", "db.test"), LOOPBACK, by_operator=False)
    assert found.place.hosts == source.hosts
    assert 0 < found.megabytes < 1


@pytest.mark.real
def test_what_is_wrong_with_the_source_is_named(source, names):
    other = Namespace(source.servers)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{closed.getsockname()[1]}"
        faults = {
            "login_refused": source.uri.replace(ESCAPED, "wrong"),
            "not_permitted": source.uri.replace(source.name, f"{other.name}?authSource={source.name}"),
            "empty_source": other.uri,
            "wrong_replica_set": f"{source.uri}?replicaSet=rs0",
            "no_answer": source.uri.replace(source.hosts[0], dead),
            "unknown_host": source.uri.replace("127.0.0.1", "gone.test"),
        }
        assert [refusal_of(uri).code for uri in faults.values()] == list(faults)
        one_dead = source.uri.replace("@127", f"@{dead},gone.test,127")
        assert reach(one_dead, LOOPBACK, by_operator=False).place.hosts == source.hosts


@pytest.mark.real
@pytest.mark.slow
def test_a_secondary_leads_to_its_primary_only_through_the_guard():
    with PlainSet(shared_mongod("8.0.23"), [{}, {"priority": 0, "votes": 0}]) as servers:
        primary, secondary = servers.members
        servers.client().shop.people.insert_one({})
        secondary.command[secondary.command.index("127.0.0.1")] = "127.0.0.1,127.0.0.2"
        secondary.restart()
        eventually(lambda: servers.client(secondary).admin.command("hello").get("primary"))
        uri = f"mongodb://127.0.0.2:{secondary.port}/shop"
        assert reach(uri, ["127.0.0.0/30"], by_operator=False).place.hosts == (primary.address,)
        refusal = refusal_of(uri, ["127.0.0.2/32"])
        assert (refusal.code, primary.address in str(refusal)) == ("address_not_allowed", True)


@pytest.mark.real
@pytest.mark.slow
def test_tls_keeps_the_name_only_while_the_certificate_is_checked(standalone, tmp_path):
    pem = write_certificate(tmp_path / "server.pem", "localhost")
    options = ["--tlsMode", "allowTLS", "--tlsCertificateKeyFile", pem, "--tlsCAFile", pem]
    options.append("--tlsAllowConnectionsWithoutCertificates")
    target, allowed = Namespace(standalone("8.0.23")), [*LOOPBACK, "::1/128"]
    with PlainSet(shared_mongod("8.0.23"), None, auth=True, options=options) as servers:
        source = Namespace(servers)
        source.database.people.insert_one({})
        uri = source.uri.replace("127.0.0.1", "localhost") + "?tls=true"
        assert refusal_of(uri, allowed).code == "untrusted_certificate"
        checked = reach(f"{uri}&tlsCAFile={pem}", [], by_operator=True).place
        unchecked = reach(f"{uri}&tlsAllowInvalidCertificates=true", allowed, by_operator=False).place
        assert (checked.hosts, unchecked.hosts) == ((f"localhost:{servers.members[0].port}",), source.hosts)
        for place in (checked, unchecked):
            route = Route(lambda: place, target.as_system, {source.name: target.name})  # noqa: B023
            assert "1 document." in copy(route, quietly).checked
