"""TLS on real servers, turned on, renewed and turned off under writers."""

import hashlib
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pymongo
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from pymongo.errors import OperationFailure, ServerSelectionTimeoutError

from tests.fixtures.stack import BRISK
from tests.support.backups import back_up, data_of, made_by, moment, succeeded
from tests.support.databases import Hosted, timeline
from tests.support.pki import Pki
from tests.support.rolls import Following, leftovers
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = pytest.mark.real


def shown_by(server):
    """The fingerprint of the certificate that a client gets."""
    pem = ssl.get_server_certificate(tuple(server.address.split(":")), timeout=30)
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).digest().hex(":").upper()


def await_shown(hosted, fingerprint):
    until(lambda: {*map(shown_by, hosted.servers)} == {fingerprint}, interval=0.25)


def certificate_route(stack):
    return f"hosts/{stack.api.get('hosts/').json()['results'][0]['id']}/certificate/"


def in_sql(stack, code):
    stack.manage("shell", "-c", f"from datetime import timedelta; from django.utils import timezone; {code}")


def change(hosted, mode, **more):
    began, operation = time.monotonic(), hosted.run("tls", mode=mode, **more)
    print(timeline(operation), f"\nTo {mode}: {time.monotonic() - began:.1f} s, {operation['impact']}")
    assert operation["state"] == "succeeded"
    assert hosted.deployment["tls"] == mode
    return operation


def require_unharmed(writer):
    print(f"{len(writer.acknowledged)} writes acknowledged, longest gap {writer.longest_gap:.2f} s")
    assert (writer.lost, writer.errors) == ([], [])


def require_shut_out(uri):
    with (
        pymongo.MongoClient(uri, serverSelectionTimeoutMS=700) as client,
        pytest.raises(ServerSelectionTimeoutError),
    ):
        client.admin.command("ping")


def clients_of(hosted):
    found = hosted.api.get(f"deployments/{hosted.deployment_id}/tls/clients/").json()["clients"]
    return [(client["application"], client["uses_tls"], client["is_connected"]) for client in found]


def test_it_is_turned_on_and_renewed_under_writers_and_shuts_nobody_out_by_surprise(stack):
    with Hosted.create(stack, "8.0.23") as hosted:
        plain = hosted.uri
        with Writer(plain) as old:
            assert (
                "would shut out writer at 127.0.0.1" in hosted.post("tls", mode="required").json()["detail"]
            )
            change(hosted, "optional")
            assert clients_of(hosted) == [("writer", False, True)]
            assert hosted.post("tls", mode="required").json()["code"] == "would_disconnect"
        require_unharmed(old)
        with pymongo.MongoClient(plain, appname="idle"):
            until(lambda: ("idle", False, True) in clients_of(hosted), interval=0.5)
        with Writer(hosted.uri) as new:
            until(lambda: clients_of(hosted) == [("writer", True, True)], interval=0.5)
            impact = change(hosted, "required")["impact"]
            processes, earlier = [server.process for server in hosted.servers], shown_by(hosted.primary)
            renewed = stack.api.post(f"{certificate_route(stack)}issue/").json()["active"]["fingerprint"]
            await_shown(hosted, renewed)
            # This test's own looks at the members count as clients until their connections have ended.
            until(lambda: clients_of(hosted) == [("writer", True, True)], interval=0.5)
            route = f"databases/{hosted.id}/allow-list/"
            assert (
                "shut out writer at 127.0.0.1" in stack.api.put(route, json={"addresses": ["10.0.0.9"]}).text
            )
            assert stack.api.put(route, json={"addresses": ["127.0.0.0/8"]}).json()["is_applied"]
        require_unharmed(new)
        assert renewed != earlier
        assert [server.process for server in hosted.servers] == processes
        assert (impact["errors"], bool(impact["writes"])) == (0, True)
        assert [server.tls_mode for server in hosted.servers] == ["requireTLS"] * 3
        assert leftovers(hosted) == []
        require_shut_out(plain)
        assert (
            len(
                stack.api.get("events/", params={"kind": "tls.changed", "database": hosted.id}).json()[
                    "results"
                ]
            )
            == 2
        )


@pytest.mark.slow
def test_everything_works_with_tls_required_and_an_allow_list(stack, tmp_path):
    with Hosted.create(stack, "7.0.34", tls="required") as hosted:
        api, route = stack.api, f"databases/{hosted.id}"
        with data_of(hosted) as data:
            data.orders.insert_one({"_id": 1})
        (tmp_path / "changeover-ca.pem").write_text(Path(hosted.ca_file).read_text())
        code = next(
            s["code"] for s in api.get(f"{route}/snippets/").json()["snippets"] if s["language"] == "python"
        )
        done = subprocess.run(
            [sys.executable], input=code, cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        assert done.stdout == "['orders']\n", done.stderr
        assert (
            api.put(
                f"{route}/allow-list/", json={"addresses": ["203.0.113.7"], "accept_disconnects": True}
            ).status_code
            == 200
        )
        back_up(hosted)
        assert api.post(
            f"{route}/document/", json={"collection": "orders", "document": "{_id: 2}"}
        ).is_success
        assert (
            len(
                api.post(f"{route}/query/", json={"collection": "orders", "filter": "{}"}).json()["documents"]
            )
            == 2
        )
        for action, body in (
            ("restore", {"at": moment()}),
            ("clone", {"plan": "single", "version": "8.0.23"}),
        ):
            with made_by(hosted, action, **body) as made:
                assert made.deployment["tls"] == "required"
                with data_of(made) as data, pytest.raises(OperationFailure, match="Authentication failed"):
                    data.orders.find_one()
                api.put(f"databases/{made.id}/allow-list/", json={"addresses": []})
                with data_of(made) as data:
                    assert data.orders.count_documents({}) == 2
        succeeded(stack, hosted.post("members"))
        hosted.forget_servers()
        operation = hosted.change("8.0.23")
        assert (operation["state"], operation["impact"]["errors"]) == ("succeeded", 0), timeline(operation)
        assert operation["impact"]["writes"]
        assert [server.tls_mode for server in hosted.servers] == ["requireTLS"] * 4
        seen_at = hosted.deployment["members"][3]["seen_at"]
        until(
            lambda: (now := hosted.deployment["members"][3])["seen_at"] != seen_at and now["role"] != "down"
        )
        key = (hosted.primary.folder / "identity.pem").read_text().splitlines()[1]
        assert key not in stack.log + (hosted.primary.folder / "log" / "mongod.log").read_text()


@pytest.mark.slow
def test_the_tabs_a_rehearsal_and_sandboxes_work_with_tls_required():
    with Stack(BRISK) as stack, Hosted.create(stack, "7.0.34", "single", tls="required") as hosted:
        api, route = stack.api, f"databases/{hosted.id}"
        with data_of(hosted) as data:
            data.orders.insert_one({"_id": 1})
        succeeded(stack, api.post(f"{route}/indexes/", json={"collection": "orders", "keys": "{total: 1}"}))
        succeeded(stack, api.patch(f"{route}/options/", json={"options": {"slowOpThresholdMs": 50}}))
        assert api.put(f"{route}/profiler/", json={"enabled": True}).json()["unreached"] == []
        assert api.get(f"{route}/running-operations/").json()["silent"] == []
        assert "Waiting for connections" in api.get(f"{route}/logs/", params={"search": "Waiting"}).text
        assert "total_1" in api.get(f"{route}/indexes/").text
        rehearsal = succeeded(stack, hosted.post("rehearse", version="8.0.23"))
        assert rehearsal["result"]["impact"]["writes"]

        sandbox = Hosted.create(stack, "7.0.34", "sandbox")
        own = api.get(f"shared-deployments/{sandbox.deployment_id}/").json()["database"]
        change(Hosted(stack, own, sandbox.deployment_id), "required")
        body = {"name": "copied", "plan": "sandbox", "version": "7.0.34", "uri": hosted.uri}
        operation = succeeded(stack, api.post("databases/copy-in/", json=body))
        copied = Hosted(stack, operation["database"], operation["deployment"])
        assert copied.deployment_id == sandbox.deployment_id
        with made_by(copied, "restore", backup=back_up(copied)["id"]) as restored, data_of(restored) as data:
            assert "tls=true" in restored.uri
            assert data.orders.count_documents({}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("version", ["6.0.16", "8.3.7"])
def test_a_standalone_goes_there_and_back_and_stops_for_a_client_that_came_late(stack, version):
    with Hosted.create(stack, version, "single") as hosted:
        plain = hosted.uri
        change(hosted, "required")
        require_shut_out(plain)
        change(hosted, "optional")
        with pymongo.MongoClient(hosted.uri, appname="modern") as client:
            client.admin.command("ping")
            assert "Turning TLS off would shut out modern" in hosted.post("tls", mode="off").json()["detail"]
        blocker = Following(hosted, hosted.post("restart"))
        blocker.ask("pause")
        until(lambda: blocker.now["state"] == "paused")
        late = Following(hosted, hosted.post("tls", mode="required"))
        with Writer(plain):
            blocker.ask("cancel")
            ended = late.end()
        assert ended["state"] == "failed"
        assert "would shut out writer" in ended["reason"]
        assert ended["reason"].endswith("TLS is optional on every member.")
        change(hosted, "off", accept_disconnects=True)
        assert (hosted.uri, hosted.primary.tls_mode) == (plain, None)
        assert not list(hosted.primary.folder.glob("*.pem"))


@pytest.mark.slow
def test_a_cancel_and_a_killed_worker_leave_a_set_with_an_arbiter_whole(stack):
    with Hosted.create(stack, members=[{}, {}, {"arbiterOnly": True}]) as hosted:
        with Writer(hosted.uri) as writer:
            first = Following(hosted, hosted.post("tls", mode="optional"))
            first.until_restart(4)
            first.ask("cancel")
            assert first.end()["reason"].endswith("TLS is accepted on every member.")
            assert [server.tls_mode for server in hosted.servers] == ["allowTLS"] * 3
            second = Following(hosted, hosted.post("tls", mode="optional"))
            second.until_restart(2)
            stack.kill_worker()
            assert second.end()["state"] == "succeeded"
        print(f"{len(writer.acknowledged)} writes acknowledged")
        assert writer.lost == []
        assert [server.tls_mode for server in hosted.servers] == ["preferTLS"] * 3


@pytest.mark.slow
def test_a_cluster_goes_from_off_to_required_under_writers(stack):
    plan = {"slug": "tls-cluster", "name": "TLS cluster", "topology": "sharded", "members": [{}], "shards": 1}
    created = stack.api.post("plans/", json=plan | {"memory_mb": 1024, "storage_gb": 4, "price": "100"})
    assert created.status_code == 201, created.text
    with Hosted.create(stack, "8.0.23", plan["slug"]) as hosted:
        plain = hosted.uri
        with Writer(plain) as old:
            change(hosted, "optional")
            assert hosted.post("tls", mode="required").json()["code"] == "would_disconnect"
        with Writer(hosted.uri) as new:
            change(hosted, "required", accept_disconnects=True)
            assert clients_of(hosted) == [("writer", True, True)]
            await_shown(
                hosted, stack.api.post(f"{certificate_route(stack)}issue/").json()["active"]["fingerprint"]
            )
            route, body = f"databases/{hosted.id}/allow-list/", {"addresses": ["203.0.113.7"]}
            assert stack.api.put(route, json=body).json()["code"] == "would_disconnect"
        print(f"{len(old.acknowledged)} and {len(new.acknowledged)} writes acknowledged")
        assert (old.lost, new.lost) == ([], [])
        require_shut_out(plain)
        assert stack.api.put(route, json=body | {"accept_disconnects": True}).status_code == 200
        back_up(hosted)
        with data_of(hosted) as data, pytest.raises(OperationFailure, match="Authentication failed"):
            data.orders.find_one()


@pytest.mark.slow
def test_certificates_are_renewed_unasked_and_replaced_by_an_operators_under_a_writer():
    with Stack(BRISK) as stack, Hosted.create(stack, "8.0.23", tls="required") as hosted:
        api, route, pki = stack.api, certificate_route(stack), Pki()
        leaf = pki.leaf(key=rsa.generate_private_key(65537, 2048))
        old_uri, first = hosted.uri, shown_by(hosted.primary)
        with Writer(old_uri) as writer:
            in_sql(stack, "Certificate.objects.update(expires_at=timezone.now() + timedelta(days=29))")
            began = time.monotonic()
            until(lambda: first not in map(shown_by, hosted.servers), interval=0.1)
            print(f"Renewed in {time.monotonic() - began:.1f} s")
            assert api.put(route, json=pki.body(leaf)).json()["staged"]
        require_unharmed(writer)
        with Writer(hosted.uri) as writer:
            until(lambda: api.post(f"{route}activate/").is_success, interval=0.5)
            await_shown(hosted, leaf.fingerprint)
            # The others have to trust it, and be trusted, without having been restarted.
            hosted.secondaries[0].kill()
            hosted.await_healthy()
            accepted = until(lambda: (answer := hosted.post("step-down")).is_success and answer, interval=1)
            succeeded(stack, accepted)
        require_unharmed(writer)
        require_shut_out(old_uri)
        assert leaf.key.splitlines()[1] not in stack.log


@pytest.mark.slow
def test_an_expired_certificate_is_replaced_and_one_that_mongodb_refuses_is_withdrawn():
    with Stack(BRISK) as stack:
        api, route, pki = stack.api, certificate_route(stack), Pki()
        assert api.put(route, json=pki.body(pki.leaf())).json()["active"]["source"] == "operator"
        with Hosted.create(stack, "8.0.23", "single", tls="required") as hosted:
            process, brief = hosted.primary.process, pki.leaf(days=(-1, 20 / 86400))
            api.put(route, json=pki.body(brief))
            await_shown(hosted, brief.fingerprint)
            until(lambda: time.time() > brief.certificate.not_valid_after_utc.timestamp() + 1)
            require_shut_out(hosted.uri)
            stack.kill_worker()  # With the connections that it keeps.
            api.put(route, json=pki.body(good := pki.leaf()))
            await_shown(hosted, good.fingerprint)
            # The checks let nothing through that MongoDB is known to refuse, so this goes around them.
            wrong = "row.pk, row.key, row.activated_at = None, Authority.objects.get().key, timezone.now()"
            in_sql(stack, f"row = Certificate.objects.latest('pk'); {wrong}; row.save()")
            held = until(lambda: (now := api.get(route).json())["refused"] and now)
            print(held["refused"]["fault"])
            assert (held["members_behind"], hosted.primary.process) == (0, process)
            succeeded(stack, hosted.post("restart"))
            assert shown_by(hosted.primary) == good.fingerprint
