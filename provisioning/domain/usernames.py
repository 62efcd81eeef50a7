"""Database users' names. Each password rotation gives a new name in MongoDB: app, app.2, app.3."""

import re

from controlplane.refusals import Refusal
from controlplane.text import bare

MAX_LENGTH = 40
NAME = rf"[a-z0-9][a-z0-9_-]{{0,{MAX_LENGTH - 1}}}"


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
    if _is_reserved(name):
        cause = "Changeover keeps the names changeover and changeover-... for itself. Choose another."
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
    return bool(re.fullmatch(rf"{NAME}(\.[0-9]+)?", username)) and not _is_reserved(name_in(username))


def _is_reserved(name: str) -> bool:
    return name.partition("-")[0] == "changeover"
