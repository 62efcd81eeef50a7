import pytest

from controlplane.smtp_replies import rejects_recipient


def rejects(reply):
    return rejects_recipient(int(reply[:3]), reply[4:].encode())


@pytest.mark.parametrize(
    "reply",
    [
        "554 5.7.1 <ann@example.com>: Relay access denied",
        "454 4.7.1 <ann@example.com>: Relay access denied",
        "504 5.5.2 <db1>: Helo command rejected: need fully-qualified hostname",
        "504 5.5.2 <changeover@localhost>: Sender address rejected: need fully-qualified address",
        "550 5.1.0 <db@example.com>: Sender address rejected: User unknown in virtual mailbox table",
        "554 5.7.1 <unknown[192.0.2.7]>: Client host rejected: Access denied",
        "554 5.7.1 <ann@example.com>: Recipient address rejected: Access denied",
        "553 5.1.8 <ann@example.com>... Domain does not exist",
        "550 relay not permitted",
        "550 SMTP authentication is required",
        "530 Log in first",
        "450 Greylisted",
    ],
)
def test_a_fault_of_set_up_or_a_passing_one_is_not_the_recipients(reply):
    assert not rejects(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "550 5.1.1 <ann@example.com>: Recipient address rejected: User unknown in local recipient table",
        "550 5.1.1 <ann@example.com>: Recipient address rejected: User unknown in relay recipient table",
        "550 5.1.1 <relay@helo.example.com>: Recipient address rejected: User unknown",
        "550 sender@example.com: no such user",
        "504 5.5.2 <ann@db1>: Recipient address rejected: need fully-qualified address",
        "556 5.1.10 <ann@example.com>: Recipient address rejected: Domain does not accept mail (nullMX)",
        "552 5.2.2 Mailbox full",
        "550 Unrouteable address",
    ],
)
def test_an_address_that_takes_no_mail_is_rejected_for_good(reply):
    assert rejects(reply)
