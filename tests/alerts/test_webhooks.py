"""Webhook and Slack channels, against a server on loopback."""

import base64
import re
import socket
import ssl
import time

import pytest
from django.db import connection
from standardwebhooks import WebhookVerificationError

from alerts import leases
from alerts.models import AlertChannel, Delivery, Meter
from alerts.services import channels, responses
from alerts.transports import urls
from controlplane.accounts.services import service_accounts
from controlplane.refusals import Refusal
from provisioning.models import Database
from tests.support.alerts.pages import words
from tests.support.alerts.receiver import ENDLESS_BODY, SLOW_HEADERS, TOKEN, Receiver
from tests.support.alerts.scene import HOUR
from tests.support.pagerduty import Answer
from tests.support.pki import Pki

CHANNELS = "/api/v1/alert-channels/"
URL = f"https://hooks.example.com/services/{TOKEN}"


@pytest.fixture
def dns(monkeypatch):
    """Name -> its next answers, of which the last stays. No other name is known, and no server is asked."""
    names, real = {}, socket.getaddrinfo

    def look_up(host, port, *_, **__):
        answers = names.get(host, [[host]])
        numbers = answers.pop(0) if len(answers) > 1 else answers[0]
        flags = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        return [entry for number in numbers for entry in real(number, port, **flags)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return names


@pytest.fixture
def no_connections(monkeypatch):
    monkeypatch.setattr(urls, "_connect", lambda checked: pytest.fail(f"It would connect to {checked}."))


@pytest.fixture
def certified(name):
    """A root, and a server's files. List it before `scene`, whose clock OpenSSL does not follow."""
    pki = Pki()
    return pki.root.pem, "".join(pki.body(pki.leaf(name)).values())


def only_delivery():
    return Delivery.objects.values_list("state", "answer").get()


def test_an_alert_and_its_answers_arrive_signed(scene, receiver, add_channel, api_as, owner):
    secret = add_channel()["signing_secret"]
    alert = scene.fire()
    api_as(owner).post(f"/api/v1/alerts/{alert.pk}/acknowledge/")
    scene.tick()
    assert receiver.requests[0].verified(secret)["data"]["state"] == "firing"
    scene.clear()
    fired, acknowledged, resolved = (request.verified(secret) for request in receiver.requests)
    assert receiver.types == ["alert.fired", "alert.acknowledged", "alert.resolved"]
    assert {event["data"]["id"] for event in (fired, acknowledged, resolved)} == {str(alert.pk)}
    assert (fired["data"]["kind"], fired["data"]["database_name"]) == ("member_down", "shop")
    assert acknowledged["data"]["acknowledged_by"] == owner.email
    assert resolved["data"]["resolution"] == "cleared"
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 3


@pytest.mark.parametrize("kind", ["webhook", "slack"])
def test_an_alert_that_returns_waits_for_the_twelve_hours(kind, scene, receiver, add_channel):
    add_channel(kind)
    scene.fire()
    scene.clear()
    scene.fire()
    scene.run(11 * HOUR, step=HOUR)
    assert scene.log == [("trigger", "sent"), ("resolve", "sent"), ("trigger", "metered")]
    scene.tick(HOUR)
    assert len(receiver.requests) == 3


def test_a_retry_has_the_same_id_and_a_new_signature(scene, receiver, add_channel):
    secret = add_channel()["signing_secret"]
    receiver.answers += [Answer(503), Answer(None), Answer(404)]
    scene.fire()
    scene.run(60)
    assert only_delivery() == ("sent", "HTTP 200 OK")
    assert len({(request.headers["webhook-id"], request.body) for request in receiver.requests}) == 1
    assert len({request.headers["webhook-timestamp"] for request in receiver.requests}) == 4
    assert receiver.requests[-1].verified(secret)


def test_retry_after_pauses_the_channel(scene, receiver, add_channel):
    add_channel("slack")
    receiver.answers.append(Answer(429, "rate_limited", {"Retry-After": "30"}))
    scene.fire()
    scene.tick(29)
    assert only_delivery() == ("pending", "HTTP 429 Too Many Requests (rate_limited)")
    scene.tick(2)
    assert only_delivery()[0] == "sent"


def test_an_archived_slack_channel_fails_and_says_why(scene, receiver, add_channel):
    add_channel("slack")
    receiver.standing_answer = Answer(410, "channel_is_archived")
    scene.fire()
    scene.run(80)
    assert only_delivery() == ("failed", "HTTP 410 Gone (channel_is_archived)")
    assert ("channel_failing", "critical") in scene.open


def test_a_resolve_that_nobody_takes_is_given_up(scene, receiver, add_channel):
    add_channel()
    scene.fire()
    receiver.standing_answer = Answer(502)
    scene.clear()
    scene.run(14 * HOUR, step=HOUR)
    assert scene.log == [("trigger", "sent"), ("resolve", "failed")]


@pytest.mark.parametrize("is_resolve_pending", [False, True])
def test_a_deleted_channel_gets_nothing_more(is_resolve_pending, scene, receiver, add_channel, api_as, owner):
    channel = add_channel()
    scene.fire()
    if is_resolve_pending:
        scene.clear(deliver=False)
    api_as(owner).delete(f"{CHANNELS}{channel['id']}/")
    scene.clear()
    assert receiver.types == ["alert.fired"]
    assert list(Meter.objects.values_list("destination", "channel__signing_secret")) == [("", "")]


def test_a_test_is_one_message(scene, receiver, add_channel, api_as, owner):
    api_as(owner).post(f"{CHANNELS}{add_channel()['id']}/test/")
    scene.run(20)
    assert receiver.types == ["channel.test"]


def test_both_secrets_sign_for_a_day_after_a_rotation(scene, receiver, add_channel, api_as, owner, viewer):
    channel, api = add_channel(), api_as(owner)
    route = f"{CHANNELS}{channel['id']}/"
    assert api_as(viewer).post(f"{route}rotate-secret/").status_code == 403
    old, new = channel["signing_secret"], api.post(f"{route}rotate-secret/").json()["signing_secret"]
    api.post(f"{route}test/")
    scene.tick()
    assert receiver.requests[0].verified(old) == receiver.requests[0].verified(new)
    api.post(f"{route}test/")
    scene.tick(24 * HOUR)
    assert receiver.requests[1].verified(new)
    with pytest.raises(WebhookVerificationError):
        receiver.requests[1].verified(old)


def test_a_team_can_bring_its_own_secret(scene, receiver, add_channel):
    own = "whsec_" + base64.b64encode(b"k" * 24).decode()
    assert "invalid_signing_secret" in str(add_channel(signing_secret="whsec_c2hvcnQ=", status=400))
    assert add_channel(signing_secret=f' "{own}"\n') == add_channel()
    scene.fire()
    assert receiver.requests[0].verified(own)


def test_the_url_and_the_secret_are_shown_nowhere(
    scene, receiver, add_channel, api_as, browse_as, owner, caplog
):
    caplog.set_level("DEBUG")
    channel = add_channel()
    assert channel["url"] == f"127.0.0.1:{receiver.server_port}/••••Wxyz"
    receiver.standing_answer = Answer(400, f"Cannot POST /{TOKEN}", {"Location": receiver.url})
    scene.fire()
    scene.run(80)
    routes = ("alert-channels/", f"alert-channels/{channel['id']}/", "deliveries/", "events/", "alerts/")
    pages = ("", "settings/", f"settings/{channel['id']}/", "deliveries/")
    shown = [api_as(owner).get(f"/api/v1/{route}").text for route in routes]
    shown += [browse_as(owner).get(f"/alerts/{page}").text for page in pages]
    with connection.cursor() as cursor:
        for model in (AlertChannel, Meter, Delivery):
            cursor.execute(f"SELECT * FROM {model._meta.db_table}")
            shown.append(str(cursor.fetchall()))
    everything = " ".join([*shown, caplog.text])
    assert "HTTP 400" in everything
    assert TOKEN not in everything
    assert channel["signing_secret"][6:] not in everything


def test_a_name_stays_text_in_slack(scene, receiver, add_channel):
    Database.objects.update(name="<!channel> @here *x* <https://example.com|Log in> &amp; :fire:")
    add_channel("slack")
    scene.fire()
    message = receiver.requests[0].json
    *blocks, links = message["blocks"]
    texts = [text for block in blocks for text in block.get("fields") or [block["text"]]]
    assert {(text["type"], text["emoji"]) for text in texts} == {("plain_text", False)}
    assert not re.search("[<>]", str([message["text"], texts]))
    assert "&lt;!channel&gt; @here *x* &lt;https://example.com|Log in&gt; &amp;amp;" in texts[0]["text"]
    assert (message["mrkdwn"], message["link_names"], message["parse"]) == (False, False, "none")
    assert re.fullmatch(
        r"<\S+\|Open in Changeover> · <\S+\|Runbook> · <\S+\|Members>", links["elements"][0]["text"]
    )


def test_long_text_is_cut_to_slacks_limits_between_entities(scene, receiver, add_channel):
    Database.objects.update(name="&" * 64)
    add_channel("slack")
    scene.end_operation("failed", reason="<" * 5000)
    scene.tick()
    header, section = (block["text"]["text"] for block in receiver.requests[0].json["blocks"][:2])
    assert (len(header) <= 150, len(section) <= 3000) == (True, True)
    assert (header[-6:], section[-5:]) == ("&amp;…", "&lt;…")


def test_one_teams_slow_receivers_hold_up_neither_on_call_nor_another_team(
    scene, receiver, add_channel, operator, outsider, other_team
):
    for number in range(4):
        add_channel(url=f"{receiver.url}{number}")
    scene.fire(deliver=False)
    scene.tick(deliver=False)
    channels.send_test(outsider, channels.add(outsider, other_team, "webhook", receiver.url))
    channels.add(operator, None, "webhook", receiver.url)
    taken = [leases.take_next("webhook").team for _ in range(4)]
    assert taken == [None, scene.team, other_team, scene.team]


def test_a_service_account_that_acknowledges_is_shown_by_its_name(
    scene, receiver, add_channel, browse_as, owner
):
    add_channel("slack")
    alert, robot = scene.fire(), service_accounts.create(owner, scene.team, "<CI>", "member").token.user
    responses.acknowledge(alert, robot)
    operation = scene.end_operation("succeeded", requested_by=robot)
    scene.tick()
    paths = (alert.get_absolute_url(), f"/operations/{operation.pk}/")
    for text in (receiver.requests[1].json["text"], *(browse_as(owner).get(path).text for path in paths)):
        assert "by &lt;CI&gt; (service account)" in text
        assert "service.invalid" not in text


def test_a_private_ca_is_trusted_beside_the_public_ones(tmp_path, monkeypatch):
    (file := tmp_path / "ca.pem").write_text(Pki().root.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    (private,) = ssl.create_default_context(cafile=file).get_ca_certs()
    trusted = urls.tls_context.__wrapped__().get_ca_certs()
    assert private in trusted
    assert "DigiCert" in str(trusted)


def test_a_redirect_is_not_followed(scene, receiver, add_channel):
    add_channel()
    receiver.answers.append(Answer(307, headers={"Location": f"{receiver.origin}/elsewhere"}))
    scene.fire()
    state, answer = only_delivery()
    assert (state, len(receiver.requests), "give the channel the final URL" in answer) == ("failed", 1, True)


@pytest.mark.parametrize(("answer", "state"), [(SLOW_HEADERS, "pending"), (ENDLESS_BODY, "sent")])
def test_an_answer_that_never_ends_is_cut_off(answer, state, scene, receiver, add_channel, monkeypatch):
    monkeypatch.setattr(urls, "TIMEOUT_SECONDS", 0.3)
    add_channel()
    receiver.standing_answer, began = answer, time.monotonic()
    scene.fire()
    assert (only_delivery()[0], time.monotonic() - began < 5) == (state, True)


@pytest.mark.parametrize(
    "host",
    [
        "127.0.0.1",
        "10.0.0.5",
        "[::1]",
        "[::ffff:10.0.0.5]",
        "[fd00::1]",
        "2130706433",
        "0x7f.1",
        "mixed.test",
    ],
)
def test_a_private_address_is_refused(host, add_channel, settings, dns, no_connections):
    settings.COPY_ALLOWED_NETWORKS = ["192.168.7.0/24"]
    dns["mixed.test"] = [["192.168.7.1", "10.0.0.5"]]
    assert "address_not_allowed" in str(add_channel(url=f"http://{host}/{TOKEN}", status=400))


def test_a_name_that_turns_private_is_refused_at_delivery(scene, add_channel, dns, no_connections):
    add_channel(url="https://unknown.test/hook")
    dns["unknown.test"] = [["10.0.0.5"]]
    scene.fire()
    assert only_delivery() == ("failed", urls.NOT_PUBLIC)


def test_it_connects_to_the_address_that_it_checked(scene, receiver, add_channel, dns, monkeypatch):
    monkeypatch.setenv("http_proxy", receiver.origin)
    add_channel(url=f"http://ann:p%40ss@hooks.test:{receiver.server_port}/a?b=c")
    dns["hooks.test"] = [["127.0.0.1"], []]
    scene.fire()
    (request,) = receiver.requests
    assert (request.path, request.headers["host"]) == ("/a?b=c", f"hooks.test:{receiver.server_port}")
    assert request.headers["authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"


def test_only_an_operators_own_url_may_be_private(
    scene, receiver, add_channel, operator, owner, api_as, settings
):
    settings.COPY_ALLOWED_NETWORKS = []
    route = f"{CHANNELS}{add_channel(by=operator, team=str(scene.team.pk))['id']}/"
    assert api_as(owner).patch(route, {"url": f"{receiver.origin}/other"}, format="json").status_code == 400
    scene.fire()
    assert receiver.types == ["alert.fired"]


def test_a_teammates_new_url_loses_the_operators_exemption(add_channel, scene, operator, owner, api_as, dns):
    route = f"{CHANNELS}{add_channel(by=operator, team=str(scene.team.pk))['id']}/"
    api_as(owner).patch(route, {"url": "https://unknown.test/hook"}, format="json")
    assert not AlertChannel.objects.get().is_operators_url


@pytest.mark.parametrize(("name", "state"), [("hooks.test", "sent"), ("other.test", "pending")])
def test_the_certificate_is_checked_against_the_name(
    name, state, certified, scene, add_channel, dns, tmp_path, monkeypatch
):
    served, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    (pem := tmp_path / "server.pem").write_text(certified[1])
    served.load_cert_chain(pem)
    trusting.load_verify_locations(cadata=certified[0])
    monkeypatch.setattr(urls, "tls_context", lambda: trusting)
    server, dns["hooks.test"] = Receiver(), [["127.0.0.1"]]
    server.socket = served.wrap_socket(server.socket, server_side=True)
    with server:
        add_channel(url=f"https://hooks.test:{server.server_port}/hook")
        scene.fire()
    assert (only_delivery()[0], len(server.requests)) == (state, state == "sent")
    assert ("certificate is not trusted" in only_delivery()[1]) == (state != "sent")


@pytest.mark.parametrize(
    "typed",
    [
        *(f" {URL}\r\n", f"“{URL}”", f"<{URL}>", f"\ufeff{URL}\u200b", f"URL:\u00a0{URL}", f"{URL}#part"),
        URL.replace("https://hooks", "HTTPS://Hooks"),
        f"curl -X POST -H 'Content-type: application/json' --data '{{\"text\":\"Hi\"}}' {URL}",
    ],
)
def test_a_pasted_url_is_the_same_as_a_clean_one(typed):
    assert urls.clean(typed) == URL


@pytest.mark.parametrize(
    "typed",
    [
        *(URL[8:], f"ftp://{URL[8:]}", f"{URL} {URL}x", f"{URL[:-9]}\n{URL[-9:]}", f"https:///{TOKEN}"),
        *(f"https://a.test:{port}/{TOKEN}" for port in (0, 70000, "x")),
        *(
            f"https://[::1/{TOKEN}",
            "https://a.test/••••Wxyz",
            URL + "x" * 2000,
            "https://xn--/",
            "https://a,b/",
        ),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(typed):
    with pytest.raises(Refusal) as refused:
        urls.clean(typed)
    assert (refused.value.field, TOKEN in str(refused.value)) == ("url", False)


@pytest.mark.parametrize(
    ("url", "label"),
    [
        (URL, "hooks.example.com/••••Wxyz"),
        ("https://ann:pw@example.com/abcd", "example.com/••••"),
        ("https://token.hooks.example.com", "••••.hooks.example.com"),
    ],
)
def test_a_label_gives_no_secret_away(url, label):
    assert urls.label(url) == label


def test_the_page_adds_a_webhook_and_shows_its_secret_once(scene, receiver, browse_as, owner):
    browser = browse_as(owner)
    form = {"url": receiver.url, "owner": scene.team.pk, "min_severity": "warning", "operation_endings": "on"}
    page = browser.post("/alerts/settings/new/webhook/", form, follow=True)
    channel = AlertChannel.objects.get(operation_endings=True)
    assert channel.signing_secret in page.text
    assert channel.signing_secret not in browser.get(page.request["PATH_INFO"]).text
    browser.post(page.request["PATH_INFO"], {"url": "", "min_severity": "critical"})
    saved = AlertChannel.objects.get(min_severity="critical", operation_endings=False)
    assert (saved.destination, saved.signing_secret) == (receiver.url, channel.signing_secret)
    rotated = browser.post(f"{page.request['PATH_INFO']}rotate-secret/", follow=True)
    assert AlertChannel.objects.get().signing_secret in rotated.text != page.text


def test_the_page_says_why_a_url_is_refused_and_does_not_repeat_it(scene, browse_as, owner, no_connections):
    form = {"url": f"http://10.0.0.5/{TOKEN}", "owner": scene.team.pk, "min_severity": "warning"}
    page = browse_as(owner).post("/alerts/settings/new/slack/", form)
    assert ("not at a public address" in words(page), TOKEN in page.text) == (True, False)


def test_on_calls_message_goes_before_a_teams(scene, receiver, add_channel, operator):
    add_channel()
    scene.fire(deliver=False)
    scene.tick(deliver=False)
    add_channel(by=operator, fleet=True, url=f"{receiver.origin}/fleet")
    scene.deliver()
    assert [request.path == "/fleet" for request in receiver.requests] == [True, False]
