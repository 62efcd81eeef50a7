"""Slack's incoming webhooks. Names and reasons go only into plain text, so they mention nobody."""

import html
import json
import re
from typing import Any

from alerts.rules.meter import Action
from alerts.transports import urls
from alerts.transports.base import Message, shortened

# Slack's limits, in characters.
HEADER_LIMIT, FIELD_LIMIT, SECTION_LIMIT, MAX_FIELDS = 150, 2000, 3000, 10
# The message is malformed, or the webhook or its channel was revoked, archived or deleted.
REFUSING = (400, 403, 404, 410)


class Slack:
    follows_up = True
    keeps_incidents = False
    # Slack allows about one a second.
    per_minute: int | None = 50

    def clean(self, typed: str) -> str:
        return urls.clean(typed)

    def label(self, destination: str) -> str:
        return urls.label(destination)

    def send(self, destination: str, message: Message) -> str:
        body = json.dumps(_payload(message)).encode()
        return urls.post(destination, message.allowed_networks, body, {}, REFUSING)


def _payload(message: Message) -> dict[str, Any]:
    title = f"[{message.status}] {message.headline}"
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": _plain(title, HEADER_LIMIT)},
        {"type": "section", "text": _plain(message.summary, SECTION_LIMIT)},
    ]
    links = {"Open in Changeover": message.url}
    if message.action == Action.TRIGGER:
        facts = [_plain(f"{name}: {text}", FIELD_LIMIT) for name, text in message.facts.items()]
        blocks.append({"type": "section", "fields": facts[:MAX_FIELDS]})
        if message.advice:
            blocks.append({"type": "section", "text": _plain(f"What to do: {message.advice}", SECTION_LIMIT)})
        links |= {"Runbook": message.runbook_url, **message.links}
    line = " · ".join(f"<{_escaped(url)}|{_escaped(text)}>" for text, url in links.items() if url)
    blocks.append({"type": "context", "elements": [{"type": "mrkdwn", "text": line, "verbatim": True}]})
    return {
        # With blocks, Slack shows this only in notifications.
        "text": _escaped(f"{title}: {message.summary}"),
        "blocks": blocks,
        **dict.fromkeys(("mrkdwn", "link_names", "unfurl_links", "unfurl_media"), False),
        "parse": "none",
    }


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text, limit), "emoji": False}


def _escaped(text: str, limit: int = SECTION_LIMIT) -> str:
    """Escapes Slack's three control characters, and cuts the result to the limit, outside an entity."""
    return re.sub(r"&[a-z]*…$", "…", shortened(html.escape(text, quote=False), limit))
