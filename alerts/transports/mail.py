from alerts.transports.base import Message, Refused, SendError, shortened
from controlplane import mail
from controlplane.accounts.addresses import clean_address

SUBJECT_LIMIT = 200


class Mail:
    follows_up = keeps_incidents = False
    per_minute: int | None = None

    def clean(self, typed: str) -> str:
        return clean_address(typed, "address")

    def label(self, destination: str) -> str:
        return destination

    def send(self, destination: str, message: Message) -> str:
        email = mail.compose("alert", {"message": message}, [destination])
        email.subject = shortened(str(email.subject), SUBJECT_LIMIT)
        email.extra_headers = mail.automatic_headers()
        receipt = mail.send(email)
        # The log of deliveries shows the address beside the answer.
        answer = receipt.answer.removeprefix(f"{destination}: ")
        if receipt.accepted:
            return answer
        if receipt.retryable:
            raise SendError(answer)
        if not mail.has_mail_server():
            raise Refused(
                "Not sent: no mail server is configured (EMAIL_URL). The message was saved in private/mail "
                "in Changeover's home folder."
            )
        raise Refused(answer)
