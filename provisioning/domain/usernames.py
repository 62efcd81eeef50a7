"""Database users' names. Each password rotation gives a new name in MongoDB: app, app.2, app.3."""

import re
from collections.abc import Collection
from itertools import chain, count
from typing import NamedTuple

from controlplane.refusals import Refusal
from controlplane.text import bare

MAX_LENGTH = 40
NAME = rf"[a-z0-9][a-z0-9_-]{{0,{MAX_LENGTH - 1}}}"


class Account(NamedTuple):
    """What a user logs in as."""

    auth_source: str
    name: str


def tidy(typed: str) -> str:
    return bare(typed).lower()


def checked_name(typed: str) -> str:
    name = tidy(typed)
    if not re.fullmatch(NAME, name):
        cause = (
            f"A user's name has 1 to {MAX_LENGTH} of the characters a-z, 0-9, - and _, "
            "and begins with a letter or a digit."
        )
        raise Refusal("invalid_name", cause, field="name")
    if is_reserved(name):
        cause = "The names changeover and changeover-... are reserved. Choose another."
        raise Refusal("reserved_name", cause, field="name")
    return name


def name_in(username: str) -> str:
    return username.partition(".")[0]


def sort_key(username: str) -> tuple[str, int]:
    name, _, number = username.partition(".")
    return name, int(number or 1)


def successor(username: str) -> str:
    name, number = sort_key(username)
    return f"{name}.{number + 1}"


def is_customers(username: str) -> bool:
    return bool(re.fullmatch(rf"{NAME}(\.[0-9]+)?", username)) and not is_reserved(username)


def is_reserved(name: str) -> bool:
    return name_in(name).partition("-")[0] == "changeover"


def simplified(foreign: str) -> str:
    """Returns a valid name that resembles one from another MongoDB, where any text will do."""
    name = re.sub(r"[^a-z0-9_-]+", "-", foreign.lower()).lstrip("-_")[:MAX_LENGTH].rstrip("-") or "user"
    return f"user-{name}"[:MAX_LENGTH] if is_reserved(name) else name


def free_name(foreign: str, auth_source: str, taken: Collection[str]) -> str:
    name = simplified(foreign)
    numbered = (f"{name[: MAX_LENGTH - 5]}-{number}" for number in count(2))
    choices = chain([name, simplified(f"{name}-{auth_source}")], numbered)
    return next(choice for choice in choices if choice not in taken)
