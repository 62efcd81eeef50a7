"""Many messages over one connection to the mail server."""

import smtplib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django.core.mail import EmailMessage, get_connection
from django.core.mail.message import sanitize_address

from alerts.rules.smtp import rejects_recipient, smtp_answer
from alerts.transports.mail import has_mail_server


@dataclass(frozen=True)
class Receipt:
    answer: str
    accepted: list[str] = field(default_factory=list)
    # Whether sending the same again could help.
    may_pass: bool = False


class Unreachable(Exception):
    """The server takes nothing for now, this message or any other."""


class Post:
    def __init__(self) -> None:
        self._backend: Any = get_connection()

    def send(self, message: EmailMessage) -> Receipt:
        try:
            self._backend.open()
        except OSError as error:  # smtplib's errors among them
            self.close()
            raise Unreachable(f"The mail server could not be reached: {error}") from None
        if not has_mail_server():
            self._backend.send_messages([message])
            return Receipt("No mail server is set up (EMAIL_URL), so it was written to the home.")
        try:
            return self._hand_over(message)
        except smtplib.SMTPRecipientsRefused as error:
            receipt = Receipt(_refusals(error.recipients), may_pass=_any_may_pass(error.recipients))
        except smtplib.SMTPResponseException as error:
            # A refused sender is the server's set-up, which may be put right at any moment.
            for_good = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
            receipt = Receipt(smtp_answer(error.smtp_code, error.smtp_error), may_pass=not for_good)
        except OSError as error:
            receipt = Receipt(f"The mail server did not take it: {error}", may_pass=True)
        # Servers hang up after some errors, and after so many messages.
        self.close()
        return receipt

    def close(self) -> None:
        with suppress(OSError):
            self._backend.close()

    def _hand_over(self, message: EmailMessage) -> Receipt:
        """Django's own `send` does not say who was refused, if anyone was accepted."""
        envelope = {sanitize_address(address, "utf-8"): address for address in message.to}
        content = message.message().as_bytes(linesep="\r\n")  # type: ignore[call-arg]
        sender = sanitize_address(message.from_email, "utf-8")
        refused = self._backend.connection.sendmail(sender, list(envelope), content)
        accepted = [address for on_the_wire, address in envelope.items() if on_the_wire not in refused]
        but = f", but not for {_refusals(refused)}" if refused else "."
        return Receipt(f"Accepted by the mail server{but}", accepted)


Refusals = dict[str, tuple[int, bytes]]


def _refusals(refused: Refusals) -> str:
    return "; ".join(f"{address}: {smtp_answer(*reply)}" for address, reply in refused.items())


def _any_may_pass(refused: Refusals) -> bool:
    return not all(rejects_recipient(*reply) for reply in refused.values())
