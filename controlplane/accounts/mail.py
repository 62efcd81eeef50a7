import logging

from django.db import models

from controlplane import mail
from controlplane.accounts.models import Invitation

logger = logging.getLogger(__name__)


class Mailing(models.TextChoices):
    """The result of mailing an invitation."""

    SENT = "sent", "The mail server accepted it."
    NOT_SENT = (
        "not_sent",
        "No mail server is set up, so it was saved in private/mail in Changeover's home folder.",
    )
    FAILED = "failed", "The mail server did not accept it."


def send_invitation(invitation: Invitation, link: str) -> Mailing:
    context = {"invitation": invitation, "link": link}
    receipt = mail.send(mail.compose("invitation", context, [invitation.email]))
    if receipt.accepted:
        return Mailing.SENT
    if not (mail.has_mail_server() or receipt.retryable):
        return Mailing.NOT_SENT
    logger.warning("The invitation to %s was not mailed: %s", invitation.email, receipt.answer)
    return Mailing.FAILED
