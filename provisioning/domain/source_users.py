"""Which of a source's users a migration brings, and with which role. Nothing that it says is trusted."""

import re
from base64 import b64decode
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from controlplane.text import one_line
from provisioning.domain import grants, usernames
from provisioning.domain.checks import Check, Result
from provisioning.domain.grants import ALL, Grant
from provisioning.domain.text import some

Document = Mapping[str, Any]
# A role's or a user's database and name.
Reference = tuple[str, str]

MAX_BROUGHT = 100
MAX_NAME_BYTES = 256
MOST_NAMED = 10
# Drivers refuse fewer. MongoDB's defaults are 10,000 and 15,000.
ITERATIONS = range(4096, 200_001)
KEY_BYTES = {"SCRAM-SHA-1": 20, "SCRAM-SHA-256": 32}

READS = frozenset(
    {
        "find",
        "changeStream",
        "collStats",
        "dbStats",
        "dbHash",
        "killCursors",
        "listCollections",
        "listIndexes",
    }
)
WRITES = READS | {
    *("insert", "update", "remove", "createCollection", "dropCollection", "createIndex", "dropIndex"),
    *("convertToCapped", "renameCollectionSameDB"),
}
# MongoDB's roles: whether each writes, and whether that is all that it allows.
ON_ONE = {"read": (False, True), "readWrite": (True, True), "dbOwner": (True, False)}
ON_ALL = {
    "readAnyDatabase": (False, True),
    "readWriteAnyDatabase": (True, True),
    "root": (True, False),
    "atlasAdmin": (True, False),
}
ADMINISTRATORS = {("admin", "root")}


@dataclass(frozen=True)
class Coming:
    name: str
    auth_source: str
    grant: Grant
    # What it may do on the source and not here.
    loses: list[str]
    credentials: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)

    @property
    def role(self) -> str:
        def where(scopes: tuple[str, ...]) -> str:
            return "all databases" if ALL in scopes else some(scopes, MOST_NAMED)

        grant = self.grant
        main = "admin" if grant.is_admin else "read and write" if grant.writes else "read"
        return f"{main} in {where(grant.databases)}" + (
            f", read in {where(grant.reads)}" if grant.reads else ""
        )

    @property
    def sentence(self) -> str:
        lost = f" It loses {some(self.loses, MOST_NAMED)}." if self.loses else ""
        return f"{self.name} (in {self.auth_source}): {self.role}.{lost}"


@dataclass(frozen=True)
class Staying:
    name: str
    auth_source: str
    why: str

    @property
    def sentence(self) -> str:
        return f"{self.name} (in {self.auth_source}): {self.why}."


@dataclass(frozen=True)
class Survey:
    coming: list[Coming]
    staying: list[Staying]
    # Which users the login cannot see, and the right that it lacks. Empty if it sees all.
    unseen: str = ""

    @property
    def checks(self) -> list[Check]:
        """None fails: the new database has a user of its own."""
        found = []
        if self.coming:
            result = Result.WARNING if any(user.loses for user in self.coming) else Result.PASSED
            found.append(Check("users", result, " ".join(user.sentence for user in self.coming)))
        left = [user.sentence for user in self.staying[:MAX_BROUGHT]]
        if more := len(self.staying) - len(left):
            left.append(f"And {more:,} more.")
        if left or self.unseen:
            found.append(Check("users_left_behind", Result.WARNING, " ".join([*left, self.unseen]).strip()))
        return found


def survey(
    users: Iterable[Document], roles: Mapping[Reference, Document], chosen: Collection[str], unseen: str = ""
) -> Survey:
    """Judges user documents. `roles` has the definitions of custom roles, as far as they can be read."""
    coming: dict[Reference, Coming] = {}
    staying = []
    for user in sorted(users, key=lambda user: (str(user.get("user")), str(user.get("db")))):
        try:
            verdict = _judge(user, roles, chosen)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            verdict = "the source's description of it is malformed"
        if isinstance(verdict, Coming) and len(coming) < MAX_BROUGHT:
            coming[verdict.auth_source, verdict.name] = verdict
        else:
            why = verdict if isinstance(verdict, str) else f"a migration copies at most {MAX_BROUGHT} users"
            staying.append(Staying(_shown(user.get("user")), _shown(user.get("db")), why))
    return Survey(list(coming.values()), staying, unseen)


def _judge(user: Document, roles: Mapping[Reference, Document], chosen: Collection[str]) -> Coming | str:
    name, home = user["user"], user["db"]
    if home == "$external":
        return "it logs in with a certificate, LDAP, Kerberos or AWS IAM, and here users have passwords"
    if usernames.is_reserved(name.lower()) or name.startswith("__"):
        return "Changeover or MongoDB reserves that name"
    if not (name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES):
        return f"its name has control characters, or more than {MAX_NAME_BYTES} bytes"
    if not (home == "admin" or (grants.is_customers(home) and _is_database_name(home))):
        return "users cannot be stored in its authentication database"
    held = _inherited(user["roles"], roles)
    grant, loses = _grant(held, roles, chosen)
    if not grant:
        has = f". It has {some(loses, MOST_NAMED)}" if loses else ""
        return f"none of its roles lets it read the whole of a chosen database{has}"
    if any(
        each.get("authenticationRestrictions") for each in (user, *(roles.get(role, {}) for role in held))
    ):
        return "it may log in only from certain addresses, and here one allow-list covers all users"
    if not user.get("credentials"):
        return "the source does not show its credentials"
    if not (credentials := _checked_credentials(user["credentials"])):
        limits = f"{ITERATIONS[0]:,} to {ITERATIONS[-1]:,}"
        return f"its credentials are not SCRAM-SHA-1 or SCRAM-SHA-256 with {limits} iterations"
    return Coming(name, home, grant, loses, credentials)


def _is_database_name(name: str) -> bool:
    fits = name.isprintable() and 0 < len(name.encode()) <= grants.MAX_NAME_BYTES
    return fits and not re.search(r'[/\\. "$*]', name)


def _inherited(given: Iterable[Document], roles: Mapping[Reference, Document]) -> list[Reference]:
    """Returns the roles and all that they inherit, each once."""
    held: dict[Reference, None] = {}
    waiting = list(given)
    while waiting:
        each = waiting.pop()
        if (role := (each["db"], each["role"])) not in held:
            held[role] = None
            waiting += roles.get(role, {}).get("roles", ())
    return sorted(held)


def _grant(
    held: list[Reference], roles: Mapping[Reference, Document], chosen: Collection[str]
) -> tuple[Grant | None, list[str]]:
    """Returns the widest grant that is within these roles, and what it leaves out of them."""
    # Whether the user writes, by database.
    scopes: dict[str, bool] = {}
    loses = []
    actions: dict[str, set[str]] = {}
    for home, name in held:
        for privilege in roles.get((home, name), {}).get("privileges", ()):
            if privilege["resource"].get("collection") == "":
                actions.setdefault(privilege["resource"]["db"] or ALL, set()).update(privilege["actions"])
    for scope in (ALL, *chosen):
        if (allowed := actions.get(scope, set())) >= READS:
            scopes[scope] = allowed >= WRITES
    for home, name in held:
        scope, known = (ALL, ON_ALL) if home == "admin" and name in ON_ALL else (home, ON_ONE)
        if (home, name) in roles:
            continue
        writes, is_whole = known.get(name, (False, False))
        if is_kept := name in known and scope in (ALL, *chosen):
            scopes[scope] = writes or scopes.get(scope, False)
        if not (is_kept and is_whole):
            rest = "the rest of " if is_kept else ""
            loses.append(f"{rest}{_shown(name)}{'' if home == 'admin' else f' on {_shown(home)}'}")
    for home, name in held:
        if any(not _is_within(each, scopes) for each in roles.get((home, name), {}).get("privileges", ())):
            loses.append(f"the custom role {_shown(name)}")
    if ADMINISTRATORS & {*held}:
        return Grant(is_admin=True, databases=(ALL,)), loses
    return _plain_grant(scopes), loses


def _is_within(privilege: Document, scopes: Mapping[str, bool]) -> bool:
    database, collection = privilege["resource"].get("db"), privilege["resource"].get("collection")
    if collection is None or collection.startswith("system.") or not grants.is_customers(database):
        return False
    covering = [scopes[scope] for scope in (ALL, database) if scope in scopes]
    return bool(covering) and set(privilege["actions"]) <= (WRITES if any(covering) else READS)


def _plain_grant(scopes: Mapping[str, bool]) -> Grant | None:
    def widest(names: Collection[str]) -> tuple[str, ...]:
        return (ALL,) if ALL in names else tuple(sorted(names))

    written = widest([scope for scope, writes in scopes.items() if writes])
    read = () if ALL in written else widest([scope for scope, writes in scopes.items() if not writes])
    if written:
        return Grant(databases=written, reads=read, is_plain=True)
    return Grant(writes=False, databases=read, is_plain=True) if read else None


def _checked_credentials(given: Document) -> dict[str, dict[str, Any]]:
    """Returns a copy of the well-formed ones, with no field but those of RFC 5802."""
    checked = {}
    for mechanism, size in KEY_BYTES.items():
        if scram := given.get(mechanism):
            # The salt and a block number of 4 bytes fill one digest.
            sizes = {"salt": size - 4, "storedKey": size, "serverKey": size}
            fits = all(len(b64decode(scram[name], validate=True)) == sizes[name] for name in sizes)
            if fits and (count := int(scram["iterationCount"])) in ITERATIONS:
                checked[mechanism] = {"iterationCount": count} | {name: str(scram[name]) for name in sizes}
    return checked


def _shown(text: object) -> str:
    """Makes a stranger's text fit for a row and a page."""
    return one_line("".join(filter(str.isprintable, str(text)[:200])))[:80]
