"""Composes mail from templates/mail/, and sends it. EMAIL_TIMEOUT limits every wait for the server."""

import smtplib
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage, get_connection, make_msgid
from django.core.mail.message import sanitize_address
from django.template import Engine

from controlplane.smtp_replies import rejects_recipient, smtp_answer
from controlplane.text import one_line

SMTP_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
# Not the pages' engine, which escapes HTML, and whose tags would have a worker import every view.
_TEMPLATES = Engine(dirs=[str(Path(__file__).with_name("templates") / "mail")], autoescape=False)


@dataclass(frozen=True)
class Receipt:
    """The result of one attempt to send a message."""

    answer: str
    accepted: list[str] = field(default_factory=list)
    retryable: bool = False


class Unreachable(Exception):
    """Connecting or logging in failed, so no message can be sent for now."""

    def __init__(self, error: OSError) -> None:
        super().__init__(f"The mail server could not be reached: {error}")
        self.error = error


def has_mail_server() -> bool:
    return settings.EMAIL_BACKEND == SMTP_BACKEND


def compose(name: str, context: dict[str, Any], to: list[str]) -> EmailMessage:
    """Renders `<name>_subject.txt` and `<name>_message.txt` into a plain-text message."""
    subject = one_line(_TEMPLATES.render_to_string(f"{name}_subject.txt", context))
    body = _TEMPLATES.render_to_string(f"{name}_message.txt", context)
    # Mail programs would decode a name that looks like an encoded word, line breaks and all.
    return EmailMessage(subject.replace("=?", "= ?"), body, to=to)


def automatic_headers(key: str = "") -> dict[str, str]:
    """Returns headers that ask for no auto-reply. Messages with one `key` have one Message-ID."""
    domain = urlsplit(settings.PUBLIC_URL).hostname
    message_id = f"<{key}@{domain}>" if key else make_msgid(domain=domain)
    return {"Auto-Submitted": "auto-generated", "Message-ID": message_id}


def send(message: EmailMessage) -> Receipt:
    """Sends one message over a connection of its own. Every failure is in the receipt."""
    with closing(Connection()) as connection:
        try:
            return connection.send(message)
        except Unreachable as unreachable:
            return _failure(unreachable.error)


class Connection:
    """A connection for many messages. It opens on first use, and again after a failure."""

    def __init__(self) -> None:
        self._backend: Any = get_connection()

    def send(self, message: EmailMessage) -> Receipt:
        """Sends the message, or raises Unreachable."""
        try:
            self._backend.open()
        except OSError as error:  # smtplib's errors among them
            self.close()
            raise Unreachable(error) from None
        try:
            return self._submit(message)
        except OSError as error:
            # Servers hang up after some errors, and after so many messages.
            self.close()
            return _failure(error)

    def close(self) -> None:
        with suppress(OSError):
            self._backend.close()

    def _submit(self, message: EmailMessage) -> Receipt:
        if not has_mail_server():
            self._backend.send_messages([message])
            return Receipt(
                "No mail server is set up (EMAIL_URL), so it was saved in private/mail in Changeover's "
                "home folder."
            )
        envelope = {sanitize_address(address, "utf-8"): address for address in message.to}
        content = message.message().as_bytes(linesep="\r\n")  # type: ignore[call-arg]
        sender = sanitize_address(message.from_email, "utf-8")
        # Django's own `send` does not say who was refused, if anyone was accepted.
        refused = self._backend.connection.sendmail(sender, list(envelope), content)
        accepted = [address for on_the_wire, address in envelope.items() if on_the_wire not in refused]
        but = f", but not for {_refusals(refused)}" if refused else "."
        return Receipt(f"Accepted by the mail server{but}", accepted)


def _failure(error: OSError) -> Receipt:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        is_final = all(rejects_recipient(*reply) for reply in error.recipients.values())
        return Receipt(_refusals(error.recipients), retryable=not is_final)
    if isinstance(error, smtplib.SMTPResponseException):
        # A refused login or sender is the server's set-up, which may be fixed at any moment.
        is_final = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        return Receipt(smtp_answer(error.smtp_code, error.smtp_error), retryable=not is_final)
    return Receipt(f"The mail server did not accept it: {error}", retryable=True)


def _refusals(refused: dict[str, tuple[int, bytes]]) -> str:
    return "; ".join(f"{address}: {smtp_answer(*reply)}" for address, reply in refused.items())
