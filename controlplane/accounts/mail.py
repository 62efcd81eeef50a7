import logging

from django.conf import settings
from django.core.mail import send_mail
from django.db import models
from django.template.loader import render_to_string

from controlplane.accounts.models import Invitation

logger = logging.getLogger(__name__)


class Mailing(models.TextChoices):
    """What became of a message."""

    SENT = "sent", "The mail server took it."
    NOT_SENT = "not_sent", "No mail server is set up, so it was written to the home."
    FAILED = "failed", "The mail server did not take it."


def send_invitation(invitation: Invitation, link: str) -> Mailing:
    body = render_to_string("accounts/invitation_mail.txt", {"invitation": invitation, "link": link})
    try:
        send_mail(f"Join {invitation.team} on Changeover", body, None, [invitation.email])
    except OSError as error:  # smtplib's errors among them
        logger.warning("The invitation to %s was not mailed: %s", invitation.email, error)
        return Mailing.FAILED
    return Mailing.SENT if settings.EMAIL_URL else Mailing.NOT_SENT
