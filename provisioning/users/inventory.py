"""After a restore of the control plane, each database's users are corrected from what MongoDB has.

Until then nothing is sent to MongoDB from those rows, which could bring back a password that was retired.
"""

import json
import logging
import secrets
import time
from datetime import datetime, timedelta
from itertools import groupby

import pymongo
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pymongo.errors import PyMongoError

from controlplane.accounts.events import record_event
from provisioning.domain import usernames
from provisioning.domain.text import listed
from provisioning.drivers import logins as driver
from provisioning.drivers.logins import StoredUser
from provisioning.models import Database, DatabaseUser, DeploymentState
from provisioning.models.logins import RemovedUser, RotationState, UserInventory
from provisioning.runtime import members
from provisioning.users import sync

logger = logging.getLogger(__name__)

RETRY = timedelta(minutes=1)
Found = dict[str, StoredUser]


def schedule_for_all() -> None:
    """Marks every database's users for an inventory, and suspends pending retirements and removals.

    A username may have been reused since the backup.
    """
    pks = DatabaseUser.objects.values_list("database", flat=True).order_by().distinct()
    UserInventory.objects.bulk_create((UserInventory(pk=pk) for pk in pks), 500, ignore_conflicts=True)
    for user in DatabaseUser.objects.exclude(retire_at=None):
        assert user.retire_at
        inventory = UserInventory.objects.get(pk=user.database_id)
        inventory.retirements[user.username] = user.retire_at.isoformat()
        inventory.save()
    for removal in RemovedUser.objects.filter(is_dropped=False, database__in=pks):
        inventory = UserInventory.objects.get(pk=removal.database_id)
        inventory.removals.append(removal.username)
        inventory.save()
    RemovedUser.objects.all().delete()
    DatabaseUser.objects.update(check_at=None, retire_at=None)


def due() -> QuerySet[UserInventory]:
    return UserInventory.objects.filter(due_at__lte=timezone.now())


def reconcile() -> None:
    ends_at = time.monotonic() + sync.PASS_SECONDS
    while time.monotonic() < ends_at and (first := due().order_by("due_at").first()):
        database = Database.objects.select_related("deployment").get(pk=first.pk)
        if database.deleted_at:
            first.delete()
        elif database.state != DeploymentState.READY:
            due().filter(pk=first.pk).update(due_at=timezone.now() + RETRY)
        elif not take(database):
            # Or each sandbox of a silent server would wait for it in turn.
            due().filter(database__deployment=database.deployment_id).update(due_at=timezone.now() + RETRY)


def take(database: Database) -> bool:
    """Corrects the database's user rows from MongoDB, if that is due. Returns False if it does not answer."""
    row = UserInventory.objects.filter(pk=database.pk)
    if not row.exists():
        return True
    try:
        with pymongo.timeout(sync.ATTEMPT_SECONDS):
            found = driver.customers_in(members.leader(database.deployment), database.namespace)
    except PyMongoError as error:
        logger.warning("The users of %s are not compared yet: %s", database.pk, type(error).__name__)
        return False
    with transaction.atomic():
        sync.lock(database)
        if inventory := row.first():
            _correct(database, inventory, found)
            row.delete()
    sync.apply_pending(database)
    return True


@transaction.atomic
def call_off(database: Database) -> None:
    """Trusts the rows after all, since the data that MongoDB gets is older than they are."""
    sync.lock(database)
    if inventory := UserInventory.objects.filter(pk=database.pk).first():
        for username, at in inventory.retirements.items():
            database.users.filter(username=username).update(retire_at=datetime.fromisoformat(at))
        inventory.delete()


@transaction.atomic
def prepare_recovery(database: Database) -> None:
    """Fixes the user rows of a database whose server is lost, before its users are recreated from them."""
    sync.lock(database)
    database.users.filter(pk__in=[row.pk for row in database.users.all() if row.is_lost]).delete()
    # The inventory stays due, in case the server comes back after all.
    if UserInventory.objects.filter(pk=database.pk).exists():
        _record_findings(database, _replace_passwords(database))


def _correct(database: Database, inventory: UserInventory, found: Found) -> None:
    database.refresh_from_db(fields=["allow_list"])
    rows = list(DatabaseUser.objects.filter(database=database))
    kept = [row for row in rows if row.username in found and found[row.username].fits(row.password)]
    # A delete that has begun takes the users' roles, so the rows that still fit count too.
    staying: list[StoredUser | DatabaseUser] = [
        *(user for name, user in found.items() if name not in inventory.removals),
        *kept,
    ]
    if not any(user.grant.writes_to(database.namespace) for user in staying):
        return _record_findings(database, _replace_passwords(database))
    database.users.exclude(pk__in=[row.pk for row in kept]).delete()
    for username in set(inventory.removals) & set(found) - {row.username for row in kept}:
        database.removed_users.create(username=username)
        del found[username]
    news = _adopt_allow_list(database, rows, found)
    if gone := sorted({row.username for row in rows} - set(found)):
        news.append(f"Removed or retired since the backup: {listed(gone)}.")
    for row in kept:
        if at := inventory.retirements.get(row.username):
            database.users.filter(pk=row.pk).update(retire_at=datetime.fromisoformat(at))
    news += _adopt_users(database, rows, found)
    _record_allow_lists(database, found)
    return _record_findings(database, news)


def _adopt_allow_list(database: Database, rows: list[DatabaseUser], found: Found) -> list[str]:
    archived = [database.allow_list, *(row.allow_list for row in rows)]
    if not (newer := [user.allow_list for user in found.values() if user.allow_list not in archived]):
        return []
    database.allow_list = newer[0]
    database.save(update_fields=["allow_list"])
    return [f"Its allow-list was changed since the backup, to {', '.join(newer[0]) or 'any address'}."]


def _adopt_users(database: Database, archived: list[DatabaseUser], found: Found) -> list[str]:
    """Adds rows for users that only MongoDB knows. Their passwords keep working, as in a rotation."""
    news, known = [], {row.username: row for row in DatabaseUser.objects.filter(database=database)}
    since = {row.name: row.created_at for row in archived}
    for name, group in groupby(sorted(found, key=usernames.sort_key), usernames.name_in):
        lineage = list(group)
        newest = lineage[-1]
        created_at = since.get(name, timezone.now())
        common = DatabaseUser.fields_for(found[newest].grant) | {"created_at": created_at}
        for username in lineage:
            if username not in known:
                database.users.create(username=username, password="", standing=RotationState.OLD, **common)
            if found[username].is_brought:
                _adopt_credentials(database, username, found[username], is_current=username == newest)
        if found[newest].is_brought:
            continue
        if newest not in known or known[newest].standing == RotationState.OLD:
            successor = sync.successor(database, newest)
            database.users.create(
                username=successor, password=_password(), standing=RotationState.NEW, **common
            )
            news.append(f"The password of {newest} is newer than the backup, and works until it is retired.")
            message = f"Gave {name} in {database} a new password, under the username {successor}."
            record_event(database, "database_user.rotated", message, name=name, username=successor)
    return news


def _adopt_credentials(database: Database, username: str, user: StoredUser, is_current: bool) -> None:
    """MongoDB has all that is known of a brought user, so it needs no new password."""
    row = database.users.get(username=username)
    row.auth_source, row.login_name = user.account
    row.credentials = json.dumps(user.info["credentials"])
    row.standing = RotationState.CURRENT if is_current else RotationState.OLD
    row.save()


def _record_allow_lists(database: Database, found: Found) -> None:
    for row in DatabaseUser.objects.filter(database=database):
        if row.username in found:
            row.allow_list = found[row.username].allow_list
        # It also gets the roles that a later release has added.
        row.check_at = timezone.now()
        row.save(update_fields=["allow_list", "check_at"])


def _replace_passwords(database: Database) -> list[str]:
    database.users.exclude(standing=RotationState.CURRENT).delete()
    for row in DatabaseUser.objects.filter(database=database):
        row.password, row.login_name, row.auth_source, row.credentials = _password(), "", "", ""
        row.save(update_fields=["password", "login_name", "auth_source", "credentials"])
    return ["MongoDB has lost its users. They have new passwords, since the old ones may have been retired."]


def _password() -> str:
    return secrets.token_hex(20)


def _record_findings(database: Database, news: list[str]) -> None:
    if news:
        message = " ".join([f"The users of {database}, after a restore of the control plane:", *news])
        record_event(database, "database_user.inventoried", message)
