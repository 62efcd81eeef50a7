"""Text as people type or paste it."""

import re
import unicodedata

# Zero-width spaces, direction overrides and controls ride along with text copied from pages and chats.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"


def one_line(text: str) -> str:
    """Collapses each run of white space in a name to one space, and drops invisible characters."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def bare(text: str) -> str:
    """Strips the spaces and quotes around a pasted value, such as a version or a key."""
    return _INVISIBLE.sub("", text).strip().strip(_QUOTES).strip()


def folded(text: str) -> str:
    """Returns pasted text on one line in lower case, without accents, and with plain digits and minuses."""
    letters = unicodedata.normalize("NFKD", bare(one_line(text))).replace("\N{MINUS SIGN}", "-")
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).lower()
