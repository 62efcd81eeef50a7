import json
import socket
import ssl

import pytest

from changeover_client import BadInput, Client, Denied, NotFound, Refused, Unreachable, waiting
from changeover_client.transport import origin_of
from tests.support import pki
from tests.support.processes import free_port
from tests.support.scripted_api import HANG_UP, scripted_api

pytestmark = pytest.mark.usefixtures("pauses")
FINE = {"id": "1"}


def error(status, code="some_code", **headers):
    return status, {"code": code, "detail": "The cause."}, headers


def throttled(seconds):
    return error(429, **{"Retry-After": seconds})


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        ("https://db.example.com/", "https://db.example.com"),
        (' "HTTPS://DB.example.com/api/v1/"\r\n', "https://db.example.com"),
        ("<https://db.example.com/databases/?page=2>", "https://db.example.com"),
        ("\u200bdb.example.com:8443", "https://db.example.com:8443"),
        ("127.0.0.1.example.com", "https://127.0.0.1.example.com"),
        ("https://注文.example:8443/", "https://xn--7dv27n.example:8443"),
        ("localhost:8000", "http://localhost:8000"),
        ("[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_a_pasted_address_is_read_and_is_https_unless_it_says_otherwise(typed, origin):
    assert origin_of(typed) == origin


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "https://",
        "ftp://a",
        "a:port",
        "a b",
        "a..b",
        "https://db.example.com,",
        "http://[",
        "https://ann:hunter2@a",
        "mongodb://u:hunter2@a",
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(typed):
    with pytest.raises(BadInput, match="must look like") as refusal:
        origin_of(typed)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "typed", ["abc", " 'abc'\r\n", "Bearer abc", "Authorization: Bearer abc", "\ufeffabc"]
)
def test_a_pasted_token_is_cleaned(typed):
    with scripted_api(FINE) as api:
        Client(api.origin, typed).me()
    assert api.seen[0].headers["Authorization"] == "Bearer abc"


@pytest.mark.parametrize("typed", ["", "hunter2\nhunter2", "hunter2…"])
def test_a_bad_token_is_refused_and_not_repeated(typed):
    with pytest.raises(BadInput) as refusal:
        Client("localhost", typed)
    assert "hunter2" not in str(refusal.value)


def test_work_is_requested_again_under_one_key_and_the_next_request_has_another():
    cut_short = 200, b'{"id"', {"Content-Length": 50}
    with scripted_api(HANG_UP, (502, b"<html>", {}), cut_short, error(503), FINE) as api:
        client = Client(api.origin, "token")
        assert client.create(name="shop", plan="single") == client.back_up("1") == FINE
    *creates, backup = [request.headers["Idempotency-Key"] for request in api.seen]
    assert (len(creates), len({*creates}), backup in creates) == (5, 1, False)
    assert [json.loads(request.body) for request in api.seen[:5]] == [{"name": "shop", "plan": "single"}] * 5


def test_a_request_without_a_key_is_not_repeated_once_it_may_have_acted():
    with scripted_api(throttled(1), HANG_UP, FINE) as api, pytest.raises(Unreachable) as failure:
        Client(api.origin, "token").add_user("1", name="ann", rights="read")
    assert (failure.value.code, len(api.seen)) == ("in_doubt", 2)


def test_a_dry_run_that_gets_no_answer_is_not_in_doubt():
    with scripted_api(HANG_UP) as api, pytest.raises(Unreachable) as failure:
        Client(api.origin, "token", retry_seconds=1).preview_create(name="shop", plan="single")
    assert failure.value.code == "unreachable"


def test_a_timeout_ends_the_wait_for_checks_in_an_outage(pauses):
    with scripted_api({"is_pending": True, "checks": []}, HANG_UP) as api, pytest.raises(Unreachable):
        waiting.checked_change(Client(api.origin, "token"), "1", timeout=7, version="8.0")
    assert sum(pauses) == 7


def test_a_429_is_waited_out_for_as_long_as_it_says(pauses):
    heard = []
    with scripted_api(throttled(42), throttled("soon"), FINE) as api:
        assert Client(api.origin, "token", on_retry=heard.append).me() == FINE
    assert (pauses, heard) == ([42, 0.5], ["The cause."] * 2)


def test_a_429_that_outlasts_the_patience_is_reported_at_once(pauses):
    with scripted_api(throttled(3600)) as api, pytest.raises(Unreachable, match="The cause"):
        Client(api.origin, "token").me()
    assert pauses == []


def test_a_wrong_address_fails_in_seconds_and_a_server_that_has_answered_gets_minutes(pauses):
    with pytest.raises(Unreachable, match="Connection refused"):
        Client(f"127.0.0.1:{free_port()}", "token").me()
    assert sum(pauses) == 5
    with scripted_api(FINE) as api:
        client = Client(api.origin, "token")
        client.me()
    with pytest.raises(Unreachable):
        client.me()
    assert sum(pauses) == 305


def test_a_server_that_never_answers_times_out(monkeypatch):
    monkeypatch.setattr("changeover_client.transport.REQUEST_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unreachable, match="timed out"):
        Client(f"127.0.0.1:{silent.getsockname()[1]}", "token", retry_seconds=0).me()


@pytest.mark.parametrize(
    ("answer", "kind", "code"),
    [
        (error(400), Refused, "some_code"),
        (error(409), Refused, "some_code"),
        (error(401), Denied, "some_code"),
        (error(403), Denied, "some_code"),
        (error(404), NotFound, "some_code"),
        (error(500), Unreachable, "server_error"),
        ((404, b"<html>", {}), Unreachable, "not_changeover"),
        ((200, b"<html>", {}), Unreachable, "not_changeover"),
        ((301, b"", {"Location": "/elsewhere/"}), Unreachable, "redirected"),
    ],
)
def test_other_errors_are_raised_after_one_request(answer, kind, code):
    with scripted_api(answer) as api, pytest.raises(kind) as failure:
        Client(api.origin, "token").me()
    assert (failure.type, failure.value.code, len(api.seen)) == (kind, code, 1)


def test_tls_to_a_plain_server_fails_at_once(pauses):
    with scripted_api(FINE) as api, pytest.raises(Unreachable, match="write http://"):
        Client(api.origin.replace("http", "https"), "token").me()
    assert pauses == []


def test_a_private_ca_is_trusted_only_when_named_and_each_retry_through_a_proxy_has_tls(
    monkeypatch, tmp_path
):
    made, tls = pki.make("db", names=["db.invalid"]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "db.pem").write_text(made.pem + made.key)
    tls.load_cert_chain(tmp_path / "db.pem")
    with scripted_api(error(503), error(503), FINE, tls=tls) as proxy:
        monkeypatch.setenv("https_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(Unreachable, match=r"certificate verify failed.*SSL_CERT_FILE"):
            Client("db.invalid", "token").me()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "db.pem"))
        assert Client("db.invalid", "token").me() == FINE
    assert [(type(request.socket), request.path) for request in proxy.seen] == [
        (ssl.SSLSocket, "/api/v1/me/")
    ] * 3


def test_the_token_goes_to_no_proxy_on_loopback_and_to_no_host_that_a_page_links_to(monkeypatch):
    with scripted_api(FINE) as other:
        monkeypatch.setenv("http_proxy", other.origin)
        monkeypatch.setenv("no_proxy", "")
        first = {"results": [1], "next": f"{other.origin}/api/v1/plans/?cursor=a%3D"}
        with scripted_api(first, {"results": [2], "next": None}) as api:
            assert list(Client(api.origin, "token").plans()) == [1, 2]
    assert (other.seen, api.seen[1].path) == ([], "/api/v1/plans/?page_size=200&cursor=a%3D")


@pytest.mark.parametrize("name", ["", "..", "../"])
def test_a_name_cannot_turn_a_route_into_another(name):
    with scripted_api(FINE) as api, pytest.raises(BadInput):
        Client(api.origin, "token").remove_user("1", name)
    assert api.seen == []
