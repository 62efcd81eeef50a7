"""The rows of users that a migration brings from its source."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from django.utils import timezone

from controlplane.accounts.events import record_event
from provisioning.domain import usernames
from provisioning.domain.source_users import Coming
from provisioning.domain.usernames import Account
from provisioning.models import Database, DatabaseUser
from provisioning.models.logins import RotationState
from provisioning.users import sync

DEFAULT, DEFAULT_ASIDE = "app", "default"


@dataclass
class Changes:
    added: list[Coming] = field(default_factory=list)
    new_passwords: list[Coming] = field(default_factory=list)
    # A user that was made here has the same account.
    clashing: list[Coming] = field(default_factory=list)


def store(database: Database, coming: Sequence[Coming]) -> Changes:
    """Adds rows for the users that are new, and updates the others' credentials. Needs a transaction.

    A role is never updated and no user removed: people stop writes to a source by taking those away.
    A user that was removed or retired here stays so.
    """
    sync.lock(database)
    database.refresh_from_db(fields=["brought_accounts", "has_served"])
    if not (database.has_served or database.brought_accounts):
        _make_way(database, coming)
    changes, rows = Changes(), {row.account: row for row in DatabaseUser.objects.filter(database=database)}
    # A user of the database's own comes first, so that it gets its own name.
    for user in sorted(coming, key=lambda user: user.auth_source != database.namespace):
        account, credentials = Account(user.auth_source, user.name), json.dumps(user.credentials)
        row = rows.get(account)
        if row and row.is_brought:
            if json.loads(row.credentials) != user.credentials:
                row.credentials, row.check_at = credentials, timezone.now()
                row.save(update_fields=["credentials", "check_at"])
                changes.new_passwords.append(user)
        elif list(account) in database.brought_accounts:
            continue
        elif row:
            changes.clashing.append(user)
        else:
            _add(database, user, credentials)
            database.brought_accounts.append(list(account))
            changes.added.append(user)
    database.save(update_fields=["brought_accounts"])
    return changes


def remember(database: Database) -> None:
    """Notes the users that came from a source of our own, for `catch_up`."""
    database.brought_accounts = [list(row.account) for row in database.users.all()]
    database.save(update_fields=["brought_accounts"])


def catch_up(database: Database, source: Database) -> list[str]:
    """Repeats the additions and rotations that a source of our own has had since. Needs a transaction.

    Returns the new usernames.
    """
    sync.lock(database)
    database.refresh_from_db(fields=["brought_accounts"])
    came = {name for _, name in database.brought_accounts}
    working, added = set(map(str, source.users.all())), []
    for row in source.users.filter(standing=RotationState.CURRENT, login_name=""):
        ours = [each for each in DatabaseUser.objects.filter(database=database) if each.name == row.name]
        names = set(map(str, ours))
        # A user that was made, rotated or removed here stays as it is.
        if not names <= came or (not ours and row.name in map(usernames.name_in, came)):
            continue
        if row.username in names:
            retired = [each.pk for each in ours if str(each) not in working]
            database.users.filter(pk__in=retired).update(retire_at=timezone.now())
        elif row.password:
            database.removed_users.filter(username=row.username).delete()
            database.users.create(
                username=row.username,
                password=row.password,
                standing=RotationState.NEW,
                check_at=timezone.now(),
                created_at=row.created_at,
                overlap=None if names & working else timedelta(seconds=1),
                **DatabaseUser.fields_for(row.grant),
            )
            added.append(row.username)
    return added


def _make_way(database: Database, coming: Sequence[Coming]) -> None:
    """Renames the default user if the source has one of its name. Nobody has its connection string yet."""
    theirs = {usernames.simplified(user.name) for user in coming}
    if DEFAULT in theirs:
        database.users.filter(username=DEFAULT).update(
            username=usernames.free_name(DEFAULT_ASIDE, "", theirs), check_at=timezone.now()
        )


def _add(database: Database, user: Coming, credentials: str) -> None:
    rows = DatabaseUser.objects.filter(database=database).values_list("username", flat=True)
    taken = {*rows, *database.removed_users.values_list("username", flat=True)}
    name = usernames.free_name(user.name, user.auth_source, set(map(usernames.name_in, taken)))
    database.users.create(
        username=name,
        login_name=user.name,
        auth_source=user.auth_source,
        credentials=credentials,
        password="",
        check_at=timezone.now(),
        **DatabaseUser.fields_for(user.grant),
    )
    message = f"Copied a user from the source of {database}. {user.sentence}"
    record_event(database, "database_user.added", message, name=name)
