"""Routes and pages, as far as they need no server."""

import secrets
from datetime import timedelta

import pytest
import time_machine
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.utils import timezone

from controlplane.accounts.models import Event
from controlplane.refusals import Conflict
from provisioning.domain.certificates import fingerprint, issue, new_authority
from provisioning.domain.layout import MemberConfig
from provisioning.drivers.unix_users import UnixUser
from provisioning.models import Certificate, Database, Deployment, Host, Member
from provisioning.runtime import certificates, members, placement
from provisioning.tls import renewal
from provisioning.users.connection_strings import connection_uri
from tests.support.pki import Pki
from tests.support.rows.databases import make_database, make_host, make_operation
from tests.support.rows.hosts import make_agent
from tests.support.rows.sandboxes import make_sandbox

PKI = Pki()


@pytest.fixture
def host(db):
    Host.objects.filter(pk=make_host().pk).update(address="10.0.0.5")
    return make_host()


@pytest.fixture
def secured(team, host, monkeypatch):
    monkeypatch.setattr(members, "member_user", lambda: UnixUser(-1, -1))  # This home has none.
    database = make_database(team)
    database.deployment.tls = "required"
    database.deployment.save()
    for member in Member.objects.all():
        member.address, member.wanted_tls, member.should_run = (
            f"10.0.0.5:{member.number + 1}",
            "required",
            True,
        )
        member.save()
    renewal.reconcile()
    return database


@pytest.fixture
def ask(api_as, operator, host):
    """`ask(leaf)` installs it, and `ask("activate")` does that."""
    api, route = api_as(operator), f"/api/v1/hosts/{host.pk}/certificate/"
    return lambda what, pki=PKI: (
        api.post(f"{route}{what}/")
        if isinstance(what, str)
        else api.put(route, pki.body(what), format="json")
    ).json()


def shown():
    return set(Member.objects.values_list("certificate", flat=True))


@pytest.mark.parametrize(
    ("address", "given", "mode"),
    [
        ("127.0.0.1", {}, "off"),
        ("10.0.0.5", {}, "required"),
        ("10.0.0.5", {"tls": " Off"}, "off"),
        ("127.0.0.1", {"tls": "required"}, "required"),
    ],
)
def test_a_new_database_requires_tls_unless_it_is_on_loopback(api_as, member, host, address, given, mode):
    Host.objects.update(address=address)
    made = api_as(member).post(
        "/api/v1/databases/", {"name": "a", "plan": "production"} | given, format="json"
    )
    assert api_as(member).get(f"/api/v1/deployments/{made.json()['deployment']}/").json()["tls"] == mode
    assert [row.spec.tls for row in Member.objects.all()] == [mode] * 3


def test_a_sandbox_has_tls_as_its_server_has_and_its_team_neither_changes_that_nor_sees_clients(
    api_as, browse_as, member, host
):
    api, body = api_as(member), {"name": "a", "plan": "sandbox"}
    assert (
        api.post("/api/v1/databases/", body | {"tls": "off"}, format="json").json()["code"] == "shared_server"
    )
    made = api.post("/api/v1/databases/", body, format="json").json()
    route = f"/api/v1/deployments/{made['deployment']}/tls/"
    assert api.get(route).json()["mode"] == "required"
    for answer in (api.post(route, {"mode": "off"}, format="json"), api.get(f"{route}clients/")):
        assert answer.json()["code"] == "shared_deployment"
    assert browse_as(member).get(f"/databases/{made['database']}/security/clients/").status_code == 403


@pytest.mark.parametrize("mode", ["off", "optional", "required"])
def test_a_lost_servers_sandboxes_come_back_with_tls_as_they_had_it(api_as, operator, team, host, mode):
    lost = make_sandbox(team).deployment
    Deployment.objects.update(tls=mode)
    lost.members.all().delete()
    heir = api_as(operator).post(f"/api/v1/shared-deployments/{lost.pk}/recover/").json()["deployment"]
    assert Deployment.objects.exclude(pk=lost.pk).get(pk=heir).tls == mode


def test_a_clone_is_no_easier_to_reach_than_its_source(api_as, member, secured):
    Host.objects.update(address="127.0.0.1")
    Database.objects.update(allow_list=["10.9.0.0/16"])
    api_as(member).post(
        f"/api/v1/databases/{secured.pk}/clone/", {"name": "b", "plan": "single"}, format="json"
    )
    clone = Database.objects.get(name="b")
    assert (clone.allow_list, clone.deployment.tls) == (["10.9.0.0/16"], "required")


def test_a_change_is_refused_for_a_viewer_a_wrong_mode_the_same_mode_and_beside_another(
    api_as, member, viewer, secured
):
    def post(mode, user=member):
        return api_as(user).post(
            f"/api/v1/deployments/{secured.deployment_id}/tls/", {"mode": mode}, format="json"
        )

    assert post("optional", viewer).status_code == 403
    assert (
        api_as(viewer)
        .put(f"/api/v1/databases/{secured.pk}/allow-list/", {"addresses": []}, format="json")
        .status_code
        == 403
    )
    assert "Choose off, optional or required" in post("accepted").text
    assert post("required").json()["code"] == "same_tls"
    make_operation(secured)
    assert post("optional").status_code == 202
    assert post("off").json()["code"] == "change_in_progress"


def test_a_database_that_does_not_answer_keeps_a_list_for_later_only_if_that_is_accepted(
    api_as, member, team
):
    make_agent(1, seen_at=timezone.now() - timedelta(hours=1))
    route, body = f"/api/v1/databases/{make_database(team).pk}/allow-list/", {"addresses": ["10.0.0.9"]}
    Member.objects.update(host=Host.objects.get(is_agent=True))
    assert api_as(member).put(route, body, format="json").json()["code"] == "clients_unknown"
    answer = api_as(member).put(route, body | {"accept_disconnects": True}, format="json")
    assert (answer.status_code, answer.json()) == (202, {"addresses": ["10.0.0.9/32"], "is_applied": False})


def test_the_string_the_snippets_and_the_pages_name_the_file_that_anyone_can_download(
    api_as, browse_as, member, viewer, secured
):
    assert connection_uri(secured).endswith("&tls=true&tlsCAFile=changeover-ca.pem")
    assert connection_uri(secured, ca_file=False).endswith("&tls=true")
    for snippet in api_as(member).get(f"/api/v1/databases/{secured.pk}/snippets/").json()["snippets"]:
        assert "Needs changeover-ca.pem" in snippet["code"]
    for tab in ("", "users/", "security/"):
        assert 'href="/tls/changeover-ca.pem"' in browse_as(member).get(f"/databases/{secured.pk}/{tab}").text
    for answer in (
        api_as(viewer).get("/api/v1/tls/authorities/"),
        browse_as(viewer).get("/tls/changeover-ca.pem"),
    ):
        assert answer.text == Certificate.objects.get().root
        assert "changeover-ca.pem" in answer["Content-Disposition"]


def test_the_installations_own_is_renewed_with_30_days_left_and_the_old_one_then_goes(secured):
    first, now = shown(), timezone.now()
    with time_machine.travel(now + timedelta(days=59)):
        renewal.reconcile()
        assert shown() == first
    with time_machine.travel(now + timedelta(days=61)):
        renewal.reconcile(), renewal.reconcile(), renewal.prune()
        assert Certificate.objects.count() == 2
    with time_machine.travel(now + timedelta(days=62)):
        renewal.prune()
    assert shown() == {Certificate.objects.get().pk} != first


def test_another_authority_is_staged_and_announced_and_its_renewals_are_not(ask, secured):
    first = PKI.leaf("10.0.0.5")
    held = ask(first)
    assert (held["active"]["source"], held["staged"]["fingerprint"]) == ("installation", first.fingerprint)
    assert PKI.root.pem in certificates.bundle()
    assert ask("activate")["code"] == "members_behind"
    ask(first), renewal.reconcile()
    assert ask("issue")["staged"]
    assert Event.objects.filter(kind="tls.authority_added", team=secured.team).count() == 1
    held = ask("activate")
    assert (held["active"]["issuer"], held["staged"], held["members_behind"]) == ("Example Issuing", None, 3)
    second = PKI.leaf("10.0.0.5", days=(-1, 5))
    assert ask(second)["active"]["fingerprint"] == second.fingerprint
    renewal.reconcile()
    assert shown() == {Certificate.objects.latest("pk").pk}
    assert not Certificate.objects.latest("pk").is_own
    assert ask("issue")["active"]["source"] == "installation"


def test_a_root_that_clients_would_take_for_one_in_use_is_refused(ask, secured):
    namesake, first = Pki(), PKI.leaf("10.0.0.5")
    assert ask(namesake.leaf("10.0.0.5"), namesake)["staged"]
    assert ask(first)["staged"]["fingerprint"] == first.fingerprint
    renewal.reconcile(), ask("activate")
    assert ask(namesake.leaf("10.0.0.5"), namesake)["code"] == "root_ambiguous"
    assert namesake.root.pem not in certificates.bundle()


def test_roots_of_one_name_are_taken_if_key_identifiers_tell_them_apart(api_as, operator, host, monkeypatch):
    monkeypatch.setattr(secrets, "token_hex", lambda _: "same")
    for _ in range(2):
        made = issue(new_authority(timezone.now()), host.address, timezone.now())
        body = {"certificate": made.chain + made.root, "key": made.key}
        held = api_as(operator).put(f"/api/v1/hosts/{host.pk}/certificate/", body, format="json").json()
        assert held["active"]["fingerprint"] == fingerprint(made.chain)


def test_a_discarded_authority_is_no_longer_trusted(ask, secured):
    ask(PKI.leaf("10.0.0.5"))
    assert ask("discard")["staged"] is None
    assert PKI.root.pem not in certificates.bundle()
    assert ask("activate")["code"] == "nothing_staged"


def test_a_public_certificate_needs_no_file_so_members_stay_on_such_hosts(
    ask, secured, tmp_path, monkeypatch
):
    (tmp_path / "system.pem").write_text(PKI.root.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    other = make_agent(1)
    assert placement.hosts_for_added_members(secured.deployment, [MemberConfig()]) == [other]
    ask(PKI.leaf("10.0.0.5")), renewal.reconcile(), ask("activate")
    assert connection_uri(secured).endswith("&tls=true")
    assert placement.hosts_for_added_members(secured.deployment, [MemberConfig()]) == [make_host()]
    Host.objects.filter(is_agent=False).update(draining_since=timezone.now())
    with pytest.raises(Conflict, match="publicly trusted"):
        placement.hosts_for_added_members(secured.deployment, [MemberConfig()])
    assert ask("issue")["staged"]["source"] == "installation"
    assert connection_uri(secured).endswith("changeover-ca.pem")


def test_files_are_uploaded_and_no_key_is_in_sql_a_page_or_an_event(browse_as, operator, member, host):
    leaf, route = PKI.leaf("10.0.0.5"), f"/hosts/{host.pk}/certificate/"
    assert browse_as(member).get(route).status_code == 403
    refused = browse_as(operator).post(route, {"certificate": leaf.pem + leaf.key, "key": leaf.key}).text
    assert "Add the certificate of Example Issuing" in refused
    files = {
        f"{name}_file": SimpleUploadedFile(name, text.encode("utf-16"))
        for name, text in PKI.body(leaf).items()
    }
    page = browse_as(operator).post(route, files, follow=True).text
    assert leaf.fingerprint in page
    assert certificates.current(host.pk, host.address).key == leaf.key
    certificates.authority()
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT key FROM provisioning_certificate UNION SELECT key FROM provisioning_authority"
        )
        stored = str(cursor.fetchall())
    assert "PRIVATE" not in stored
    assert leaf.key.splitlines()[1] not in refused + page + stored + str(list(Event.objects.values()))
