"""What the messages say, and how each far side's answers are taken."""

import logging

import pytest
from django.db import connection

from alerts.models import Delivery
from alerts.services import channels
from alerts.transports import TRANSPORTS
from alerts.transports import pagerduty as transport
from controlplane.accounts.models import Event
from controlplane.refusals import Refusal
from provisioning.models import Database
from tests.support.pagerduty import KEY, OTHER_KEY, Answer

AWKWARD_NAME = "a\r\nBcc: x@example.com <b>{{ 7|add:7 }}</b> é\u2028z"
AS_ONE_LINE = "a Bcc: x@example.com <b>{{ 7|add:7 }}</b> é z"


def lag(scene):
    scene.set(scene.secondary, lag=95)
    scene.run(90, step=30)


def test_an_email_says_what_the_value_since_when_what_to_do_and_where(scene, mailbox):
    scene.mail()
    lag(scene)
    (message,) = mailbox.messages
    assert message["Subject"] == (
        "[Warning] Replication lag on shop: db1.example.com:27017 is 95 seconds behind the primary."
    )
    lines = message.get_content().splitlines()
    assert "Value: 95 seconds (threshold: 60 seconds)" in lines
    assert "Since: 2031-03-04 09:40:30 UTC" in lines
    assert any(line.startswith("What to do: Look for a burst of writes") for line in lines)
    assert f"http://127.0.0.1:8000/alerts/{scene.database.alerts.get().pk}/" in lines


def test_a_page_says_the_same(scene, pagerduty):
    scene.page()
    lag(scene)
    (event,) = pagerduty.events
    details = event["payload"]["custom_details"]
    assert event["payload"]["summary"].startswith(
        "Replication lag on shop: db1.example.com:27017 is 95 seconds"
    )
    assert event["payload"]["timestamp"] == "2031-03-04T09:40:30.000+00:00"
    assert details["Value"] == "95 seconds (threshold: 60 seconds)"
    assert details["What to do"].startswith("Look for")
    assert event["links"][0]["href"].endswith(scene.database.alerts.get().get_absolute_url())


def test_a_name_with_newlines_html_and_braces_stays_text(scene, mailbox, pagerduty):
    Database.objects.update(name=AWKWARD_NAME)
    scene.mail()
    scene.page()
    scene.fire()
    (message,) = mailbox.messages
    assert AS_ONE_LINE in message["Subject"]
    assert (message["Bcc"], message.get_content_type()) == (None, "text/plain")
    assert f"Database: {AS_ONE_LINE}" in message.get_content().splitlines()
    assert AS_ONE_LINE in pagerduty.events[0]["payload"]["summary"]


def test_a_name_that_looks_like_an_encoded_word_is_not_decoded(scene, mailbox):
    Database.objects.update(name="=?utf-8?q?a=0Ab?=")
    scene.mail()
    scene.fire()
    assert "?utf-8?q?a=0Ab?=" in mailbox.messages[0]["Subject"]


@pytest.mark.parametrize("reason", ["x" * 5000, "€" * 5000, "word " * 200_000], ids=["ascii", "wide", "1 MB"])
def test_a_long_summary_is_cut_to_the_limit_and_delivered(scene, pagerduty, mailbox, reason):
    scene.page()
    scene.mail()
    scene.end_operation("failed", reason=reason)
    scene.tick()
    summary = pagerduty.events[0]["payload"]["summary"]
    assert 1020 <= len(summary.encode()) <= 1024
    assert summary.endswith("…")
    assert len(mailbox.messages[0]["Subject"]) <= 200
    assert scene.log == [("trigger", "sent")] * 2


def test_without_a_mail_server_nothing_is_shown_as_sent(scene, settings, tmp_path):
    settings.EMAIL_BACKEND, settings.EMAIL_FILE_PATH = (
        "django.core.mail.backends.filebased.EmailBackend",
        tmp_path,
    )
    channels.send_test(scene.user, scene.mail())
    scene.fire()
    assert scene.log == [("trigger", "failed")] * 2
    assert all("no mail server is configured" in delivery.answer for delivery in Delivery.objects.all())
    assert "Member down on shop" in "".join(path.read_text() for path in tmp_path.iterdir())


def test_mail_waits_for_a_server_that_is_down(scene, mailbox):
    scene.mail()
    mailbox.stop()
    scene.fire()
    assert "Connection refused" in Delivery.objects.get(state="pending").answer
    mailbox.start()
    scene.tick(2)
    assert (len(mailbox.messages), scene.log) == (1, [("trigger", "sent")])


@pytest.mark.parametrize(
    ("command", "reply", "state"),
    [
        ("RCPT", "550 No such user", "failed"),
        ("RCPT", "450 Greylisted", "pending"),
        ("RCPT", "554 5.7.1 <oncall@example.com>: Relay access denied", "pending"),
        ("RCPT", "504 5.5.2 <db1>: Helo command rejected: need fully-qualified hostname", "pending"),
        ("DATA", "554 Looks like spam", "failed"),
        ("DATA", "451 Try later", "pending"),
        ("MAIL", "530 Log in first", "pending"),
    ],
)
def test_the_mail_servers_refusals_are_logged_and_retried_if_that_can_help(
    scene, mailbox, command, reply, state
):
    async def refuse(*_):
        return reply

    setattr(mailbox, f"handle_{command}", refuse)
    scene.mail()
    scene.fire()
    assert list(Delivery.objects.values_list("state", "answer")) == [(state, f"SMTP {reply}")]


def test_a_pagerduty_that_hangs_is_given_up_on_and_tried_again(scene, pagerduty, monkeypatch):
    monkeypatch.setattr(transport, "TIMEOUT_SECONDS", 0.05)
    pagerduty.gate.clear()
    scene.page()
    scene.fire()
    assert "Timeout" in Delivery.objects.get(state="pending").answer


def test_an_answer_of_any_length_or_content_is_stored_short(scene, pagerduty):
    pagerduty.answers.append(Answer(502, "<html>\0\n" + "x" * 1_000_000))
    scene.page()
    scene.fire()
    answer = Delivery.objects.get().answer
    assert answer.startswith("HTTP 502 <html> xxx")
    assert len(answer) <= 500


def test_the_routing_key_is_nowhere_in_sql_logs_or_events_even_if_echoed(scene, pagerduty, caplog):
    caplog.set_level(logging.DEBUG)
    pagerduty.standing_answer = Answer(400, f"Unknown key {KEY}, also {KEY.upper()}")
    scene.page()
    scene.fire()
    scene.run(90, step=30)
    assert Delivery.objects.get().answer == "HTTP 400 Unknown key ••••cdef, also ••••cdef"
    assert Event.objects.filter(message__contains="••••cdef").count() == 2
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            assert KEY not in str(cursor.fetchall()).lower()
    assert KEY not in caplog.text.lower()


@pytest.mark.parametrize("region", transport.REGION_URLS)
def test_tests_cannot_reach_the_real_pagerduty(scene, region):
    # Before anything is sent, so that this test cannot reach it either.
    assert transport.events_url(region) == ""
    scene.page(region=region)
    scene.fire()
    assert "UnsupportedProtocol" in Delivery.objects.get().answer


@pytest.mark.parametrize(
    "typed",
    [
        f"  {KEY}\r\n",
        f'"{KEY}"',
        f"\ufeff“{KEY}”\u200b",
        f"{KEY[:9]}\u200b{KEY[9:]}",
        f"Integration Key: {KEY}",
        f"PAGERDUTY_ROUTING_KEY={KEY};",
        f"https://events.example.com/integration/{KEY}/enqueue",
    ],
)
def test_a_routing_key_is_taken_as_people_paste_it(typed):
    assert TRANSPORTS["pagerduty"].clean(typed) == KEY


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (KEY[1:], "32 letters"),
        (KEY + "0", "32 letters"),
        ("u+AbCdEfGhIjKlMnOpQr", "not a REST API key"),
        ("••••cdef", "32 letters"),
        (f"{KEY}, {OTHER_KEY}", "one routing key at a time"),
    ],
)
def test_what_is_not_one_routing_key_is_refused_without_being_repeated(typed, cause):
    with pytest.raises(Refusal, match=cause) as refused:
        TRANSPORTS["pagerduty"].clean(typed)
    assert typed[-8:] not in str(refused.value)
