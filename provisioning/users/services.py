"""A database's users, their passwords and how to connect as one. The caller has checked the role."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Conflict, NotFound
from provisioning.domain import cluster, grants, usernames
from provisioning.domain.text import listed, some
from provisioning.models import Database, DatabaseUser, DeploymentState, Rights
from provisioning.models.logins import RotationState, UserInventory
from provisioning.runtime import namespaces, readiness
from provisioning.users import connection_strings, inventory, sync
from provisioning.users.rules import snippets

MAX_USERS = 20
MAX_OVERLAP_MINUTES = 30 * 24 * 60


@dataclass(frozen=True)
class Login:
    """A user as the customer sees it: one name, with a row for each of its new, current and old passwords."""

    name: str
    rows: dict[int, DatabaseUser]
    # Usernames that were removed or retired, and may still work.
    leaving: list[str]

    @property
    def current(self) -> DatabaseUser | None:
        return self.rows.get(RotationState.CURRENT)

    @property
    def old(self) -> DatabaseUser | None:
        return self.rows.get(RotationState.OLD)

    @property
    def is_settled(self) -> bool:
        return not self.leaving and RotationState.NEW not in self.rows

    @property
    def state(self) -> str:
        if not self.current:
            return "creating" if self.rows else "removing"
        if RotationState.NEW in self.rows:
            return "rotating"
        return "retiring" if self.leaving else "overlapping" if self.old else "active"

    @property
    def rights(self) -> str | None:
        return next((row.rights for row in self.rows.values()), None)

    @property
    def databases(self) -> list[str]:
        return next((list(row.grant.scopes(row.database.namespace)) for row in self.rows.values()), [])

    @property
    def read_databases(self) -> list[str]:
        return next((row.read_databases for row in self.rows.values()), [])

    @property
    def created_at(self) -> datetime | None:
        return next((row.created_at for row in self.rows.values()), None)


@dataclass(frozen=True)
class Connection:
    user: str
    read_preference: str
    uri: str
    srv_uri: str | None

    @property
    def snippets(self) -> list[snippets.Snippet]:
        return snippets.snippets(self.srv_uri or self.uri)


def logins_of(database: Database) -> list[Login]:
    """Returns the database's users, oldest first. Those that are being removed come last."""
    found: dict[str, Login] = {}
    for row in database.users.order_by("created_at", "pk"):
        found.setdefault(row.name, Login(row.name, {}, [])).rows.setdefault(row.standing, row)
    for removal in database.removed_users.filter(is_dropped=False).order_by("pk"):
        name = usernames.name_in(removal.username)
        found.setdefault(name, Login(name, {}, [])).leaving.append(removal.username)
    return list(found.values())


def find(database: Database, name: str) -> Login | None:
    return next((login for login in logins_of(database) if login.name == usernames.tidy(name)), None)


def named(database: Database, name: str) -> Login:
    if login := find(database, name):
        return login
    names = listed([login.name for login in logins_of(database)]) or "none"
    raise NotFound("unknown_user", f"{database} has no user {name[:60]!r}. It has {names}.")


def check_new(database: Database, name: str, rights: str, databases: Sequence[str] = ()) -> None:
    """Refuses what `add` would refuse of these fields, and stores nothing."""
    _require_room(database, _checked(database, name, rights, databases)[0])


def _checked(database: Database, name: str, rights: str, databases: Sequence[str]) -> tuple[str, list[str]]:
    name, is_admin = usernames.checked_name(name), rights == Rights.ADMIN
    covered = grants.checked_databases(databases or ([grants.ALL] if is_admin else []), database.namespace)
    if covered or is_admin:
        namespaces.require_several_allowed(database, "rights" if is_admin else "databases")
    return name, covered


def _require_room(database: Database, name: str) -> None:
    present = [login.name for login in logins_of(database) if login.rows]
    if name in present or database.users.filter(auth_source=database.namespace, login_name=name).exists():
        raise Conflict("name_taken", f"{database} has a user named {name} already.", field="name")
    brought = database.users.exclude(login_name="").count()
    if len(present) - brought >= MAX_USERS:
        raise Conflict("too_many_users", f"A database has at most {MAX_USERS} users. Remove one first.")


def add(actor: User, database: Database, name: str, rights: str, databases: Sequence[str] = ()) -> Login:
    name, covered = _checked(database, name, rights, databases)
    with changing(database):
        _require_room(database, name)
        _store(database, name, rights=rights, databases=covered)
        where = (
            " in all databases" if covered == [grants.ALL] else f" in {some(covered, 5)}" if covered else ""
        )
        message = f"Added the user {name} to {database} ({Rights(rights).label.lower()}{where})."
        record_event(database, "database_user.added", message, actor, name=name, rights=rights)
    return named(database, name)


def remove(actor: User, database: Database, name: str) -> Login | None:
    """Removes a user. Returns it while the removal is pending, and None once MongoDB has dropped it."""
    with changing(database):
        login = named(database, name)
        current = database.users.filter(standing=RotationState.CURRENT)
        writers = [row for row in current if row.grant.writes_to(database.namespace)]
        # The default connection string needs a password.
        if all(row.name == login.name for row in writers if not row.is_brought):
            known = " and whose password Changeover has" if len(writers) > 1 else ""
            cause = f"{login.name} is the only user that can write to {database.namespace}{known}."
            raise Conflict("last_writer", f"{cause} Add another first, or rotate its password.")
        # Not `login.rows`: a restore of the control plane can leave several old ones.
        for row in DatabaseUser.objects.filter(database=database):
            if row.name == login.name:
                sync.discard(row)
        if login.rows:
            message = f"Removed the user {login.name} from {database}."
            record_event(database, "database_user.removed", message, actor, name=login.name)
    return find(database, name)


def rotate(actor: User, database: Database, name: str, retire_after_minutes: int | None = None) -> Login:
    with changing(database):
        login = named(database, name)
        current = _working(login)
        if len(login.rows) > 1:
            cause = f"{login.name} has a new password already. Retire the old one before the next rotation."
            raise Conflict("rotation_in_progress", cause)
        overlap = timedelta(minutes=retire_after_minutes) if retire_after_minutes else None
        username = sync.successor(database, current.username)
        inherited = DatabaseUser.fields_for(current.grant) | {"created_at": current.created_at}
        _store(database, username, overlap=overlap, **inherited)
        message = f"Gave {login.name} in {database} a new password, under the username {username}."
        record_event(database, "database_user.rotated", message, actor, name=login.name, username=username)
    return named(database, name)


def retire(actor: User, database: Database, name: str, username: str = "") -> Login:
    """Retires a user's old password.

    With `username`, only if that is the old one: a page may have been left open since another rotation.
    """
    with changing(database):
        login = named(database, name)
        if login.old and username in ("", str(login.old)):
            sync.retire(database, login.old, actor)
        elif login.old:
            cause = f"The old username of {login.name} is {login.old} now. Nothing was retired."
            raise Conflict("rotated_since", cause)
        elif login.state == "rotating":
            cause = (
                f"The new password of {login.name} does not work yet, so the old one stays. Try again soon."
            )
            raise Conflict("user_not_ready", cause)
        elif not login.leaving:
            raise Conflict("no_old_password", f"{login.name} has no old password to retire.")
    return named(database, name)


def connection(database: Database, user: str = "", read_preference: str = "") -> Connection:
    """Returns a user's connection string and snippets. They hold the password, so are not for viewers."""
    preference = snippets.checked_preference(read_preference)
    require_ready(database)
    row = _working(named(database, user)) if usernames.tidy(user) else database.default_user
    if row.is_brought:
        raise Conflict(
            "password_unknown",
            f"{row.name} came from a migration's source, and Changeover does not know its password. Put the "
            f"username {row} and its password into the default connection string, with "
            f"authSource={row.auth_source}. Or rotate the password to get a new string.",
        )
    if preference == "secondary" and not has_secondaries(database):
        cause = f"{database} has no secondary to read from. Choose another read preference."
        raise Conflict("no_secondary", cause, field="read_preference")
    uri = snippets.with_preference(connection_strings.connection_uri(database, row), preference)
    srv_uri = connection_strings.srv_uri(database, row)
    return Connection(row.name, preference, uri, srv_uri and snippets.with_preference(srv_uri, preference))


def has_secondaries(database: Database) -> bool:
    first_set = [m for m in database.deployment.members.all() if m.part in ("", cluster.shard_name(0))]
    return sum(member.conf.serves_clients for member in first_set) > 1


def copy_users(source: Database, copy: Database) -> None:
    """Gives a new database the source's users and passwords, in place of its own. Needs a transaction."""
    if source.deleted_at:
        raise Conflict("users_gone", f"The users of {source} were deleted with it.", field="keep_users")
    if UserInventory.objects.filter(pk=source.pk).exists():
        cause = f"The users of {source} have yet to be compared with MongoDB's, so some may be out of date."
        raise Conflict("awaiting_inventory", cause, field="keep_users")
    rows = [row for row in source.users.exclude(standing=RotationState.NEW) if not row.is_lost]
    if any(row.databases or row.grant.is_admin for row in rows):
        namespaces.require_several_allowed(copy, "keep_users")
    copy.users.all().delete()
    login = ("username", "password", "login_name", "auth_source", "credentials")
    for row in rows:
        kept = {name: getattr(row, name) for name in (*login, "standing", "created_at", "retire_at")}
        copy.users.create(**kept, **DatabaseUser.fields_for(row.grant))


def require_ready(database: Database) -> None:
    readiness.require_managed(database.deployment, "its owner manages its users")
    readiness.require_ready(database, "The database's users cannot be used or changed now")


def require_inventory(database: Database) -> None:
    if database.state == DeploymentState.READY and not inventory.take(database):
        raise Conflict(
            "awaiting_inventory",
            f"The control plane was restored from a backup, so the users of {database} have to be compared "
            "with MongoDB's first, and it does not answer. Try again when it does.",
        )


@contextmanager
def changing(database: Database) -> Iterator[None]:
    """Wraps a change to the user rows in a locked transaction, then applies it to MongoDB.

    The rows come first, so however the request ends, the change is either not made or finished later.
    """
    take_slot(database.team_id, MEMBERS)
    require_inventory(database)
    with transaction.atomic():
        sync.lock(database)
        require_ready(Database.objects.select_related("deployment").get(pk=database.pk))
        yield
    sync.apply_pending(database)


def _store(database: Database, username: str, **fields: object) -> None:
    # If MongoDB still has the earlier user of this name, making the new one replaces it.
    database.removed_users.filter(username=username).delete()
    new = {"password": secrets.token_hex(20), "standing": RotationState.NEW, "check_at": timezone.now()}
    database.users.create(username=username, **new, **fields)


def _working(login: Login) -> DatabaseUser:
    if not login.current:
        doing = "created. Try again soon" if login.rows else "removed"
        raise Conflict("user_not_ready", f"The user {login.name} is being {doing}.")
    return login.current
