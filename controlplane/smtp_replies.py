"""Reads a mail server's replies."""

import re

# Postfix by default keeps every refusal until RCPT, also that of the relay, the HELO name, the client or
# the sender, and it gives some of them a recipient's status code. So the words count first.
_BLAMES_SETUP = re.compile(
    r"\b(relay(ing)?\b(?! recipient table)|helo\b|ehlo\b|sender\b|client host\b|authenticat|starttls\b)",
    re.IGNORECASE,
)
# RFC 3463: 5.7 is security or policy, and 5.1.7 and 5.1.8 are about the sender's address.
_SETUP_STATUS = re.compile(r"5\.(7\.\d+|1\.[78])\b")
_QUOTED = re.compile(r"<[^<>]*>|\S*@\S*|https?://\S*")
LOGIN_REQUIRED = 530


def smtp_answer(code: int, reply: bytes | str) -> str:
    return f"SMTP {code} {_text(reply)}"


def rejects_recipient(code: int, reply: bytes | str) -> bool:
    """Returns whether a reply to RCPT refuses the address for good, and not for a fault of set-up."""
    words = _QUOTED.sub("", _text(reply))
    is_setup = code == LOGIN_REQUIRED or _SETUP_STATUS.match(words) or _BLAMES_SETUP.search(words)
    return code >= 500 and not is_setup


def _text(reply: bytes | str) -> str:
    return reply.decode(errors="replace") if isinstance(reply, bytes) else reply
