import smtplib
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage, make_msgid

from alerts.rules.smtp import rejects_recipient, smtp_answer
from alerts.transports.base import Message, Refused, SendError, shortened
from controlplane.accounts.addresses import clean_address

SUBJECT_LIMIT = 200
SMTP_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
FOOTER = "An alert is sent again after 12 hours if it is still firing and nobody has acknowledged it."


def has_mail_server() -> bool:
    return settings.EMAIL_BACKEND == SMTP_BACKEND


class Mail:
    keeps_incidents = False
    per_minute: int | None = None

    def clean(self, typed: str) -> str:
        return clean_address(typed, "address")

    def label(self, destination: str) -> str:
        return destination

    def send(self, destination: str, message: Message) -> str:
        try:
            _email(destination, message).send()
        except smtplib.SMTPRecipientsRefused as error:
            (reply,) = error.recipients.values()
            raise (Refused if rejects_recipient(*reply) else SendError)(smtp_answer(*reply)) from None
        except smtplib.SMTPDataError as error:
            answer = smtp_answer(error.smtp_code, error.smtp_error)
            raise (Refused if error.smtp_code >= 500 else SendError)(answer) from None
        except smtplib.SMTPResponseException as error:
            # A refused login or sender is the server's set-up, which may be put right at any moment.
            raise SendError(smtp_answer(error.smtp_code, error.smtp_error)) from None
        except OSError as error:
            raise SendError(f"The mail server did not take it: {error}") from None
        if not has_mail_server():
            raise Refused("Not sent: no mail server is configured (EMAIL_URL). It was written to the home.")
        return "Accepted by the mail server."


def _email(address: str, message: Message) -> EmailMessage:
    facts = "\n".join(f"{name}: {text}" for name, text in message.facts.items())
    advice = f"What to do: {message.advice}\nRunbook: {message.runbook_url}"
    paragraphs = [message.headline, message.summary, facts, advice, message.url]
    subject = f"[{message.severity.capitalize()}] {message.headline}: {message.summary}"
    return EmailMessage(
        # Mail programs would decode a name that looks like an encoded word, line breaks and all.
        subject=shortened(subject.replace("=?", "= ?"), SUBJECT_LIMIT),
        body="\n\n".join([*paragraphs, FOOTER]) + "\n",
        to=[address],
        headers={
            "Auto-Submitted": "auto-generated",
            "Message-ID": make_msgid(domain=urlsplit(settings.PUBLIC_URL).hostname),
        },
    )
