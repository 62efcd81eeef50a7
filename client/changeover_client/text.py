"""Text as people type or paste it, and as a terminal can safely show it."""

import re
import unicodedata

# The first three follow the server's rules, so that a name is looked up as it was stored.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def one_line(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def bare(text: str) -> str:
    """Strips the spaces and quotes around a pasted value."""
    return _INVISIBLE.sub("", text).strip().strip(_QUOTES).strip()


def printable(text: str) -> str:
    """Blanks control characters, so that another person's text cannot steer the terminal."""
    return _CONTROLS.sub(" ", text)
