"""What a database user may do, and in which of its deployment's MongoDB databases."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from controlplane.refusals import Refusal
from controlplane.text import bare

ALL = "*"
INTERNAL = ("admin", "config", "local")
# In a cluster, each shard has a database of its own for the canary.
CANARY_PREFIX = "changeover_canary+"
MAX_NAMED, MAX_NAME_BYTES = 100, 63


@dataclass(frozen=True)
class Grant:
    writes: bool = True
    is_admin: bool = False
    # Names, or `ALL`. Empty for only the database in which the user is defined.
    databases: tuple[str, ...] = ()
    # These two are for a user that a migration brought, which must get no more than it had.
    # Further databases, which it only reads.
    reads: tuple[str, ...] = ()
    # It has exactly MongoDB's `read` or `readWrite`, without the tuning that our roles add.
    is_plain: bool = False

    def scopes(self, own: str) -> tuple[str, ...]:
        return self.databases or (own,)

    def writes_to(self, own: str) -> bool:
        return self.writes and bool({own, ALL} & {*self.scopes(own)})


def is_customers(name: str) -> bool:
    return name.lower() not in INTERNAL and not name.startswith(CANARY_PREFIX)


def checked_name(typed: str, field: str) -> str:
    name = bare(typed)
    if not 1 <= len(name.encode(errors="replace")) <= MAX_NAME_BYTES or re.search(r'[/\\.\s"$*\0]', name):
        cause = f'A name has 1 to {MAX_NAME_BYTES} bytes, without spaces or any of / \\ . " $ *'
        raise Refusal("invalid_database", f"{name[:70]!a} cannot name a database. {cause}", field=field)
    if not is_customers(name):
        raise Refusal(
            "invalid_database", f"The database {name} is reserved by MongoDB or Changeover.", field=field
        )
    return name


def names_in(typed: str) -> list[str]:
    """Splits names that were typed with commas or spaces between them, or pasted as a shell prints a list."""
    return [name for word in re.split(r"[][,;\N{FULLWIDTH COMMA}\s]", typed) if (name := bare(word))]


def checked_databases(typed: Iterable[str], own: str) -> list[str]:
    """Returns the names as they are stored: sorted, and none for only the user's own database."""
    names = sorted({ALL if bare(name) == ALL else checked_name(name, "databases") for name in typed})
    if len(names) > MAX_NAMED:
        cause = f'A user has at most {MAX_NAMED} named databases. Give "*" for all.'
        raise Refusal("too_many_databases", cause, field="databases")
    spellings = {own.lower(): own}
    for name in names:
        if (other := spellings.setdefault(name.lower(), name)) != name:
            cause = f"MongoDB cannot hold both {name} and {other}, which differ only in case."
            raise Refusal("invalid_database", cause, field="databases")
    return [ALL] if ALL in names else [] if names == [own] else names
