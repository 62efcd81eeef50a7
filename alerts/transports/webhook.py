"""Any webhook, signed as the Standard Webhooks specification says."""

import base64
import hmac
import json
import secrets
import time
from contextlib import suppress

from django.core.serializers.json import DjangoJSONEncoder

from alerts.transports import urls
from alerts.transports.base import Message
from controlplane.refusals import Refusal
from controlplane.text import bare

SECRET_PREFIX = "whsec_"
SECRET_BYTES = range(24, 65)
# Any other status may be that of a receiver that is being deployed, or has yet to get its secret.
REFUSING = (400, 410)


class Webhook:
    follows_up = True
    keeps_incidents = False
    per_minute: int | None = None

    def clean(self, typed: str) -> str:
        return urls.clean(typed)

    def label(self, destination: str) -> str:
        return urls.label(destination)

    def send(self, destination: str, message: Message) -> str:
        data = {"title": message.headline, "summary": message.summary, "url": message.url, **message.data}
        event = {"type": message.event, "timestamp": message.happened_at, "data": data}
        body = json.dumps(event, cls=DjangoJSONEncoder, separators=(",", ":")).encode()
        now = str(int(time.time()))
        signed = f"{message.id}.{now}.".encode() + body
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(_signature(secret, signed) for secret in message.signing_secrets),
        }
        return urls.post(destination, message.allowed_networks, body, headers, REFUSING)


def new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def clean_secret(typed: str) -> str:
    with suppress(ValueError):
        if len(key := _key(bare(typed))) in SECRET_BYTES:
            return SECRET_PREFIX + base64.b64encode(key).decode()
    cause = "A signing secret is whsec_ and then 24 to 64 random bytes in base64. Leave it out to get one."
    raise Refusal("invalid_signing_secret", cause, field="signing_secret")


def _key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix(SECRET_PREFIX), validate=True)


def _signature(secret: str, signed: bytes) -> str:
    return "v1," + base64.b64encode(hmac.digest(_key(secret), signed, "sha256")).decode()
