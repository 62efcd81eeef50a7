"""Rows of members, and a real name server."""

from urllib.parse import parse_qs, urlsplit

import pytest
from django.utils import timezone

from controlplane.accounts.events import record_event
from provisioning.dns import publish
from provisioning.doctor import state
from provisioning.domain import certificates as pem
from provisioning.domain import dns_names
from provisioning.engine import dispatch
from provisioning.models import Database, DnsRecord, Member
from provisioning.runtime import certificates
from provisioning.users.connection_strings import srv_uri
from tests.support.name_server import ZONE, name_server
from tests.support.rows.databases import make_database

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.fixture
def server(settings, monkeypatch):
    settings.HOME.create()
    monkeypatch.setattr(dispatch, "send", lambda *_, **__: None)
    with name_server() as running:
        for name, value in running.env.items():
            setattr(settings, name.removeprefix("CHANGEOVER_"), value)
        yield running


@pytest.fixture
def database(team):
    return make_database(team)


def addresses(server, database):
    name = dns_names.of_database(ZONE, database.pk, database.namespace)
    targets = (line.split()[2:] for line in server.ask(dns_names.service_of(name), "SRV"))
    return sorted(f"{server.ask(target, 'A')[0]}:{port}" for port, target in targets)


def after(database, kind="operation.succeeded"):
    record_event(database, kind, "")
    publish.reconcile()


def test_without_a_zone_there_is_no_string(database):
    assert (srv_uri(database), DnsRecord.objects.count()) == (None, 0)


def test_the_string_resolves_as_soon_as_it_is_given(server, database):
    uri, deployment = urlsplit(srv_uri(database)), database.deployment
    assert (uri.scheme, uri.port, parse_qs(uri.query)["tls"]) == ("mongodb+srv", None, ["false"])
    assert addresses(server, database) == sorted(deployment.addresses())
    assert server.ask(uri.hostname, "TXT") == [
        f'"authSource={database.namespace}&replicaSet={deployment.replica_set}"'
    ]


def test_the_records_follow_the_members_and_go_with_the_database(server, database):
    uri, (gone, moved, hidden) = srv_uri(database), database.deployment.members.all()
    gone_name = dns_names.of_member(ZONE, gone.pk, gone.host_id)
    gone.delete()
    Member.objects.filter(pk=moved.pk).update(address="10.0.0.9:20001")
    Member.objects.filter(pk=hidden.pk).update(config={"hidden": True, "priority": 0})
    after(database, "member.moved")
    assert (addresses(server, database), server.ask(gone_name, "A")) == (["10.0.0.9:20001"], [])
    assert srv_uri(database) == uri

    Database.objects.update(deleted_at=timezone.now())
    Member.objects.all().delete()
    after(database)
    assert (addresses(server, database), DnsRecord.objects.count()) == ([], 0)


def test_a_recovered_sandbox_keeps_its_name(server, database, team):
    uri, old, new = srv_uri(database), database.deployment, make_database(team, name="other").deployment
    Database.objects.filter(pk=database.pk).update(deployment=new, is_sandbox=True)
    assert publish.publish([old.pk])
    assert addresses(server, database)
    publish.reconcile()
    assert addresses(server, database) == sorted(new.addresses())
    assert srv_uri(Database.objects.get(pk=database.pk)) == uri


def test_a_refused_update_gives_no_string_and_is_tried_again(server, database, settings, time_machine):
    time_machine.move_to(timezone.now())
    key, settings.DNS_KEY = settings.DNS_KEY, ""
    assert srv_uri(database) is None
    [fault] = state.dns()
    assert "the name server answered REFUSED" in fault.problem
    settings.DNS_KEY = key
    time_machine.shift(publish.RETRY)
    publish.reconcile()
    assert (addresses(server, database), list(state.dns())) == (sorted(database.deployment.addresses()), [])
    assert srv_uri(database)


def test_a_certificate_from_before_the_zone_is_replaced_by_one_with_the_names(server, database, settings):
    member, settings.DNS_ZONE = database.deployment.members.first(), ""
    earlier = certificates.current(member.host_id, "127.0.0.1")
    settings.DNS_ZONE, database.deployment.tls = ZONE, "required"
    Member.objects.update(certificate=earlier)
    assert srv_uri(database) is None
    later = certificates.current(member.host_id, "127.0.0.1")
    assert pem.carries(later.chain, dns_names.on_host(ZONE, member.host_id))
    Member.objects.update(certificate=later)
    assert "tls=true" in srv_uri(database)
