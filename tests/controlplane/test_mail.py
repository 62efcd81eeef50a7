"""Composing mail, and sending it to a real SMTP server."""

import socket
from contextlib import closing

import pytest
from django.core.mail import EmailMessage

from controlplane import mail

ANN, BOB = "ann@example.com", "bob@example.com"


def hello(*to):
    return EmailMessage("Hello", "Text", to=to or [ANN])


def refuse(mailbox, replies):
    async def handle(server, session, envelope, address, options):
        if address not in replies:
            envelope.rcpt_tos.append(address)
        return replies.get(address, "250 OK")

    mailbox.handle_RCPT = handle


def test_a_users_text_is_neither_escaped_nor_read_as_header_syntax(mailbox):
    name = "R&D's <b>\r\nBcc: x@example.com =?utf-8?q?a=0Ab?="

    class Team(str):
        name = property(str)

    assert mail.send(mail.compose("invitation", {"invitation": {"team": Team(name)}}, [ANN])).accepted == [
        ANN
    ]
    [message] = mailbox.messages
    assert message["Subject"] == "Join R&D's <b> Bcc: x@example.com = ?utf-8?q?a=0Ab?= on Changeover"
    assert (message["Bcc"], message.get_content_type()) == (None, "text/plain")
    assert name in message.get_content()


def test_a_connection_is_reused_and_opened_again_after_a_failure(mailbox):
    peers, replies = [], iter(["250 OK", "250 OK", "421 Too many messages", "250 OK"])

    async def handle(server, session, envelope):
        peers.append(session.peer)
        return next(replies)

    mailbox.handle_DATA = handle
    with closing(mail.Connection()) as connection:
        receipts = [connection.send(hello()) for _ in range(4)]
    assert [receipt.accepted for receipt in receipts] == [[ANN], [ANN], [], [ANN]]
    assert receipts[2] == mail.Receipt("SMTP 421 Too many messages", retryable=True)
    assert peers[0] == peers[1] == peers[2] != peers[3]


def test_the_receipt_names_who_was_accepted_and_who_was_refused(mailbox):
    refuse(mailbox, {BOB: "550 No such user"})
    answer = f"Accepted by the mail server, but not for {BOB}: SMTP 550 No such user"
    assert mail.send(hello(ANN, BOB)) == mail.Receipt(answer, [ANN])


@pytest.mark.parametrize(("reply", "retryable"), [("550 No such user", False), ("450 Greylisted", True)])
def test_a_message_that_nobody_got_is_retryable_if_any_refusal_is_temporary(mailbox, reply, retryable):
    refuse(mailbox, {ANN: "550 No such user", BOB: reply})
    receipt = mail.send(hello(ANN, BOB))
    assert (receipt.accepted, receipt.retryable) == ([], retryable)


def test_a_server_that_is_down_stops_a_batch_and_gives_one_message_a_receipt(mailbox):
    mailbox.stop()
    with pytest.raises(mail.Unreachable, match="Connection refused"):
        mail.Connection().send(hello())
    receipt = mail.send(hello())
    assert (receipt.retryable, "Connection refused" in receipt.answer) == (True, True)


def test_a_server_that_never_greets_times_out(mailbox, settings):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings.EMAIL_PORT, settings.EMAIL_TIMEOUT = silent.getsockname()[1], 0.05
        receipt = mail.send(hello())
    assert (receipt.retryable, "timed out" in receipt.answer) == (True, True)
