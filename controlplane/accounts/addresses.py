"""Email addresses as people type or paste them."""

import re
from urllib.parse import unquote

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from controlplane.refusals import Refusal
from controlplane.text import bare, one_line

LONGEST = 254
# Service accounts have addresses below it. No form takes one, so none is logged in to, invited or mailed.
SERVICE_DOMAIN = "service.invalid"
_NAMED = re.compile(r"([^<>]*)<([^<>]*)>")


def clean_address(text: str, field: str = "email") -> str:
    """Returns the one address in `text`, in lower case: `Ada <Ada@Example.com>,` is ada@example.com."""
    if len(text) > 4 * LONGEST:
        raise Refusal("invalid_email", f"An email address has at most {LONGEST} characters.", field=field)
    address = _unwrapped(one_line(text)).lower()
    if address.count("@") > 1:
        raise Refusal("invalid_email", "Give one email address at a time.", field=field)
    try:
        validate_email(address)
        # Mail is sent to this form of the domain, and the validator passes some that have none.
        address.rpartition("@")[2].encode("idna")
    except (ValidationError, UnicodeError):
        message = f"“{one_line(text)[:80]}” is not an email address. Write it like name@example.com."
        raise Refusal("invalid_email", message, field=field) from None
    if len(address) > LONGEST:
        raise Refusal("invalid_email", f"An email address has at most {LONGEST} characters.", field=field)
    if address.endswith(f".{SERVICE_DOMAIN}"):
        message = "This address is a service account's, which has only API tokens and gets no mail."
        raise Refusal("service_account", message, field=field)
    return address


def _unwrapped(text: str) -> str:
    text = bare(text.strip(",;. "))
    named = _NAMED.fullmatch(text)
    # Mail programs repeat the address as the name. Any other address there is a second one.
    if named and ("@" not in named[1] or bare(named[1]).lower() in named[2].lower()):
        text = bare(named[2])
    if text.lower().startswith("mailto:"):
        return unquote(text[len("mailto:") :].partition("?")[0]).strip()
    return text
