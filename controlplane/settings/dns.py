"""The zone of the `mongodb+srv://` names, and the name server that takes its updates."""

import os
import re

from controlplane.refusals import Refusal
from controlplane.text import bare


def _checked(name: str, pattern: str, example: str) -> str:
    value = bare(os.environ.get(name, ""))
    if value and not re.fullmatch(pattern, value, re.IGNORECASE):
        raise Refusal("invalid_setting", f"{name} must look like {example}.")
    return value


_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
# Drivers want at least three parts in a database's name. The rest of 253 characters is for our own labels.
DNS_ZONE = _checked("CHANGEOVER_DNS_ZONE", rf"(?=.{{,180}}$)\.?{_LABEL}(\.{_LABEL})+\.?", "db.example.com")
DNS_ZONE = DNS_ZONE.strip(".").lower()
DNS_SERVER = _checked(
    "CHANGEOVER_DNS_SERVER", r"([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d{1,5})?", "ns1.example.com or 10.0.0.2:53"
)
# As `nsupdate -y` and `keymgr -t` write it.
DNS_KEY = _checked(
    "CHANGEOVER_DNS_KEY",
    r"hmac-(sha1|sha224|sha256|sha384|sha512):[a-z0-9._-]+:([a-z0-9+/]{4})*([a-z0-9+/]{2}==|[a-z0-9+/]{3}=)?",
    "hmac-sha256:NAME:BASE64",
)
