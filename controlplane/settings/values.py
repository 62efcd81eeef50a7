"""Reading secrets, switches and addresses from the environment. numbers.py reads numbers."""

import os
import re

from controlplane.refusals import Refusal
from controlplane.text import bare

_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0", ""), False
)


def given(name: str, default: str = "") -> str:
    # Not `env.str`, which takes a secret that begins with $ for the name of another variable.
    return bare(os.environ.get(name, default))


def flag(name: str) -> bool:
    """Reads a switch strictly. django-environ would take a misspelt `true` for false."""
    if (text := given(name).lower()) not in _FLAGS:
        raise Refusal("invalid_setting", f"{name} must be true or false, but is {text[:40]!r}.")
    return _FLAGS[text]


def require_fit_for_secrets(name: str, url: str) -> None:
    if not re.fullmatch(r"(https://[^\s/]+|http://(127\.0\.0\.1|localhost)(:\d+)?)(/\S*)?", url):
        raise Refusal("invalid_setting", f"{name} must be an https address, or an http one on 127.0.0.1.")
