"""PagerDuty's Events API v2, and the signature of its V3 webhooks."""

import hmac
import re
import time
from typing import Any
from urllib.parse import urlsplit

import httpx
from django.conf import settings
from django.utils.crypto import constant_time_compare

from alerts.rules.meter import Action
from alerts.transports.base import Message, Refused, SendError, Throttled, retry_after, shortened
from alerts.transports.urls import tls_context
from controlplane.refusals import Refusal
from controlplane.text import bare, one_line

TIMEOUT_SECONDS = 10
SUMMARY_LIMIT = 1024
# With a dozen details at most, this keeps an event far below PagerDuty's 512 KB.
DETAIL_LIMIT = 8000
ANSWER_LIMIT = 4096
REFERENCE_LENGTH = 12
# It may stand among other words: after its caption, or inside an integration URL.
_KEY = re.compile(r"(?<![\w-])[A-Za-z0-9][A-Za-z0-9_-]{31}(?![\w-])")
REGION_URLS = {
    "us": "https://events.pagerduty.com/v2/enqueue",
    "eu": "https://events.eu.pagerduty.com/v2/enqueue",
}


def region_named_in(text: str) -> str:
    """Returns the region whose host is in the text, such as an integration URL, or an empty string."""
    roots = {region: f"//{urlsplit(url).netloc}/" for region, url in REGION_URLS.items()}
    return next((region for region, root in roots.items() if root in text.lower()), "")


def default_region() -> str:
    return region_named_in(settings.PAGERDUTY_EVENTS_URL) or "us"


def events_url(region: str) -> str:
    """Returns a region's URL. A PAGERDUTY_EVENTS_URL that is not PagerDuty's gets every region's events."""
    configured = settings.PAGERDUTY_EVENTS_URL
    return REGION_URLS[region] if region and region_named_in(configured) else configured


class PagerDuty:
    follows_up = keeps_incidents = True
    # PagerDuty allows about 120.
    per_minute: int | None = 110

    def clean(self, typed: str) -> str:
        keys = set(_KEY.findall(one_line(typed)))
        if len(keys) == 1:
            return keys.pop()
        # What was typed is not repeated: it may be another secret.
        cause = (
            "Give one routing key at a time."
            if keys
            else "A routing key has 32 letters and digits. In PagerDuty it is the Integration Key of a "
            "service's Events API v2 integration, not a REST API key."
        )
        raise Refusal("invalid_routing_key", cause, field="routing_key")

    def label(self, destination: str) -> str:
        return f"••••{destination[-4:]}"

    def send(self, destination: str, message: Message) -> str:
        try:
            response, body = _post(events_url(message.region), _event(destination, message))
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise SendError(f"PagerDuty could not be reached: {error}") from None
        except httpx.HTTPError as error:
            raise SendError(f"PagerDuty did not answer ({type(error).__name__}).", in_doubt=True) from None
        body = re.sub(re.escape(destination), self.label(destination), body, flags=re.IGNORECASE)
        answer = f"HTTP {response.status_code} {body}".strip()
        if response.is_success:
            return answer
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise Throttled(answer, retry_after(response.headers.get("Retry-After", "")))
        if response.status_code == httpx.codes.BAD_REQUEST:
            raise Refused(answer)
        # Any other status is PagerDuty's own trouble, or comes from something on the way. Both pass.
        raise SendError(answer, in_doubt=response.is_server_error)


def _event(routing_key: str, message: Message) -> dict[str, Any]:
    event = {"routing_key": routing_key, "event_action": message.action, "dedup_key": message.dedup_key}
    if message.action != Action.TRIGGER:
        return event
    details = {"What is wrong": message.summary, **message.facts, "What to do": message.advice}
    return event | {
        "payload": {
            "summary": _summary(message),
            "source": shortened(message.source, 255),
            "severity": message.severity,
            "timestamp": message.since.isoformat(timespec="milliseconds"),
            "class": message.kind,
            "custom_details": {name: shortened(text, DETAIL_LIMIT) for name, text in details.items()},
        },
        "client": "Changeover",
        "client_url": message.url,
        "links": [
            {"href": message.url, "text": "Open in Changeover"},
            {"href": message.runbook_url, "text": "Runbook"},
            *({"href": url, "text": label} for label, url in message.links.items()),
        ],
    }


def _summary(message: Message) -> str:
    # It becomes the incident's title. A webhook's `incident_key` is often null, so the title has to name it.
    reference = f" [ref {message.dedup_key[-REFERENCE_LENGTH:]}]" if message.signing_secrets else ""
    # A customer's text must not pass for one, in a title that gets none or is cut short.
    text = f"{message.headline}: {message.summary}".replace("[ref ", "[ref: ")
    return shortened(text, SUMMARY_LIMIT - len(reference)) + reference


def _post(url: str, event: dict[str, Any]) -> tuple[httpx.Response, str]:
    deadline, body = time.monotonic() + TIMEOUT_SECONDS, b""
    with httpx.stream("POST", url, json=event, timeout=TIMEOUT_SECONDS, verify=tls_context()) as response:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > ANSWER_LIMIT or time.monotonic() > deadline:
                break
    return response, body[:ANSWER_LIMIT].decode(errors="replace")


def reference_in(title: str) -> str:
    """Returns the end of a dedup_key from an incident's title."""
    found = re.search(rf"\[ref ([0-9a-f]{{{REFERENCE_LENGTH}}})\]$", title.strip())
    return found[1] if found else ""


def clean_secret(typed: str) -> str:
    """Returns a webhook subscription's secret. An empty one turns acknowledging from PagerDuty off."""
    if (secret := bare(typed)) and not re.fullmatch(r"[!-~]{16,500}", secret):
        cause = (
            "Give the secret that PagerDuty showed when the webhook subscription was made, with no spaces."
        )
        raise Refusal("invalid_signing_secret", cause, field="signing_secret")
    return secret


def is_signed(body: bytes, header: str, secret: str) -> bool:
    """Checks X-PagerDuty-Signature, which lists several signatures while a secret is rotated."""
    expected = "v1=" + hmac.digest(secret.encode(), body, "sha256").hex()
    return bool(secret) and any(constant_time_compare(each.strip(), expected) for each in header.split(","))
